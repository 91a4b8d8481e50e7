package sim

import (
	"hash/maphash"
	"strings"

	"github.com/loadtest/loadtest/internal/model/engine"
)

const blockTokens = 16

var hashSeed = maphash.MakeSeed()

// prompt is a tokenized prompt. A token is a word.
type prompt struct {
	tokens int
	blocks []engine.Block
	hash   uint64
}

func (p *prompt) add(text string) {
	for word := range strings.FieldsSeq(text) {
		p.hash = p.hash*0x100000001b3 ^ maphash.String(hashSeed, word)
		if p.tokens%blockTokens == 0 {
			p.blocks = append(p.blocks, engine.Block{})
		}
		p.tokens++
		p.blocks[len(p.blocks)-1] = engine.Block{Key: p.hash, End: p.tokens}
	}
}

// addMessage wraps a message in the three tokens of a chat template.
func (p *prompt) addMessage(role, text string) {
	p.add("<start> " + role)
	p.add(text)
	p.add("<end>")
}

// addReply lets the blocks reach over a plain reply, which the cache keeps for the next turn.
func (p *prompt) addReply(tokens int) {
	asked := p.tokens
	for i := range tokens {
		p.add(word(i))
	}
	p.tokens = asked
}
