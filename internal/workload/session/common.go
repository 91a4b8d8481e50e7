package session

import "slices"

// commons finds the stretches that several sessions have.
type commons struct {
	// uses has, for each ID, the sessions that reach furthest on it.
	uses Recent[uint64, []use]
	// isFlat says that the sessions are only inferred, and count says how many there were.
	isFlat bool
	count  int
}

// A family stands for a session. into is set once it has turned out to be part of another.
type family struct{ into *family }

type use struct {
	*family
	end int
}

func (c *commons) add(f *family, blocks []Block) {
	const most, mostIDs = 8, 1 << 17
	c.uses.Limit = mostIDs
	c.count++
	for _, b := range blocks {
		uses := c.uses.Get(b.ID)
		if i := slices.IndexFunc(uses, func(u use) bool { return u.family == f }); i >= 0 {
			if uses[i].end >= b.End {
				continue
			}
			uses = slices.Delete(uses, i, i+1)
		}
		at := slices.IndexFunc(uses, func(u use) bool { return u.end <= b.End })
		if at < 0 {
			at = len(uses)
		}
		uses = slices.Insert(uses, at, use{f, b.End})
		c.uses.Put(b.ID, uses[:min(len(uses), most)])
	}
}

// reach is how far an ID is common.
func (c *commons) reach(id uint64) int {
	// In a flat trace, a reply that was asked for again looks like a second conversation with the same history.
	const few = 10
	needed := 2
	if c.isFlat && c.count > few {
		needed = 3
	}
	var families []*family
	for _, u := range c.uses.Get(id) {
		for u.into != nil {
			u.family = u.into
		}
		if !slices.Contains(families, u.family) {
			families = append(families, u.family)
		}
		if len(families) == needed {
			return u.end
		}
	}
	return 0
}

func (c *commons) mark(blocks []Block) []Block {
	common := 0
	for _, b := range blocks {
		common = max(common, min(b.End, c.reach(b.ID)))
		if common < b.End {
			break
		}
	}
	return MarkCommon(blocks, common)
}

// MarkCommon returns the blocks with their first tokens marked as common.
func MarkCommon(blocks []Block, tokens int) []Block {
	marked := Cut(blocks, tokens)
	for i := range marked {
		marked[i].Common = true
	}
	for _, b := range blocks {
		if b.End > tokens {
			marked = append(marked, Block{ID: b.ID, End: b.End})
		}
	}
	return marked
}
