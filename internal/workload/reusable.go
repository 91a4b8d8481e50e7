package workload

import "github.com/loadtest/loadtest/internal/workload/session"

// This file says how much of a prompt a server could have had in its prefix cache.

// cacheBlocks gives the blocks of a prompt of so many tokens as a prefix cache sees them: each key stands for all the
// text up to the block's end. textOf is the key of a block's own text.
func cacheBlocks(blocks []session.Block, prompt int, textOf func(session.Block) uint64) (chain []Block) {
	var key uint64
	start := 0
	for i, b := range blocks {
		end := min(b.End, prompt)
		switch {
		case end <= start:
			continue
		case len(chain) > 0 && b.ID == blocks[i-1].ID && b.Common == blocks[i-1].Common:
			chain[len(chain)-1].End = end
		default:
			key = mix(key, uint64(start), textOf(b))
			chain = append(chain, Block{key, end})
		}
		start = end
	}
	return chain
}

// endlessCache is a prefix cache that evicts nothing. To keep its own memory flat, it does forget a block that
// half a million newer ones have followed.
type endlessCache struct{ recent, older map[uint64]int }

// add notes a request, and returns the tokens at its start that were there already.
func (c *endlessCache) add(blocks []Block) (reusable int) {
	const generation = 1 << 19
	if c.recent == nil || len(c.recent) >= generation {
		c.recent, c.older = map[uint64]int{}, c.recent
	}
	start := 0
	for _, b := range blocks {
		held := max(c.recent[b.Key], c.older[b.Key])
		if reusable == start {
			reusable = max(start, min(held, b.End))
		}
		c.recent[b.Key], start = max(held, b.End), b.End
	}
	return reusable
}
