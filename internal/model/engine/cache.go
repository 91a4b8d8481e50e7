package engine

// Block is a stretch of a prompt. Its key stands for all the tokens up to its end.
type Block struct {
	Key uint64
	End int
}

// cache remembers prompt prefixes. It forgets the older half when it is full.
type cache struct {
	size int
	// These hold how far each block reaches. A conversation is one block that grows.
	recent, older map[uint64]int
	recentTokens  int
}

// use returns how many leading tokens need no prefill, and remembers the prompt.
func (c *cache) use(r *Request) int {
	if c.size == 0 {
		return 0
	}
	hit, start := 0, 0
	for _, block := range r.Blocks {
		if hit == start {
			hit = max(hit, min(block.End, max(c.recent[block.Key], c.older[block.Key])))
		}
		c.remember(block, start)
		start = block.End
	}
	// The last token is always computed, since it yields the first output.
	return max(0, min(max(hit, r.Reusable), r.Prompt-1))
}

func (c *cache) remember(block Block, start int) {
	if c.recent == nil || c.recentTokens >= c.size/2 {
		c.older, c.recent, c.recentTokens = c.recent, map[uint64]int{}, 0
	}
	if known := max(start, c.recent[block.Key]); known < block.End {
		c.recent[block.Key] = block.End
		c.recentTokens += block.End - known
	}
}
