package sim

import (
	"hash/maphash"
	"strings"
)

const blockTokens = 16

var hashSeed = maphash.MakeSeed()

// prompt is a tokenized prompt. A token is a word.
type prompt struct {
	tokens int
	blocks []uint64 // each stands for all the tokens up to the end of its block
	hash   uint64
}

func (p *prompt) add(text string) {
	for word := range strings.FieldsSeq(text) {
		p.hash = p.hash*0x100000001b3 ^ maphash.String(hashSeed, word)
		if p.tokens%blockTokens == 0 {
			p.blocks = append(p.blocks, 0)
		}
		p.blocks[len(p.blocks)-1] = p.hash
		p.tokens++
	}
}

// addMessage wraps a message in the three tokens of a chat template.
func (p *prompt) addMessage(role, text string) {
	p.add("<start> " + role)
	p.add(text)
	p.add("<end>")
}

// cache remembers prompt prefixes. It forgets the older half when it is full.
type cache struct {
	blocks        int
	recent, older map[uint64]bool
}

// use returns how many leading tokens need no prefill, and remembers the prompt.
func (c *cache) use(p prompt) int {
	if c.blocks == 0 {
		return 0
	}
	hits := 0
	for i, block := range p.blocks {
		if hits == i && (c.recent[block] || c.older[block]) {
			hits++
		}
		if c.recent == nil || len(c.recent) >= c.blocks/2 {
			c.older, c.recent = c.recent, map[uint64]bool{}
		}
		c.recent[block] = true
	}
	// The last token is always computed, since it yields the first output.
	return max(0, min(hits*blockTokens, p.tokens-1))
}
