package engine

// Block is a stretch of a prompt. Its key stands for all the tokens up to its end.
type Block struct {
	Key uint64
	End int
}

// cache is a prefix cache that works as vLLM's does. What a request held stays in the KV cache when it leaves,
// until the space is needed. The least recently used tokens go first, and a prompt's tail before its head.
type cache struct {
	enabled bool
	byKey   map[uint64]*segment
	// oldest and newest are the ends of the list of segments that no running request uses. It has idle tokens.
	oldest, newest *segment
	idle           int
	// shared is the tokens that take no space, since another running request holds them too.
	shared int
}

// segment is what the cache has of one block, or of the tokens that follow a request's blocks.
type segment struct {
	kind       segmentKind
	key        uint64
	start, end int
	// users counts the running requests that hold it. Each beyond the first saves common tokens.
	users, common int
	older, newer  *segment
}

type segmentKind uint8

const (
	keyed segmentKind = iota
	// private tokens are those of a preempted request, which finds them again if it resumes in time.
	private
	// dead tokens are never asked for again, but push older ones out all the same.
	dead
)

// match gives the leading tokens of a request that are cached, and those of them that a running request holds.
func (c *cache) match(r *Request) (cached, inUse int) {
	for _, block := range r.Blocks {
		s := c.byKey[block.Key]
		if s == nil {
			return cached, inUse
		}
		cached = min(s.end, block.End)
		if s.users > 0 {
			inUse += s.common
		}
		if cached < block.End {
			return cached, inUse
		}
	}
	if r.left != nil {
		cached = r.left.end
	}
	return cached, inUse
}

// hold keeps a request's blocks for as long as it runs. They count as cached at once: prompts are read in order,
// so no later request gets ahead of them.
func (c *cache) hold(r *Request) {
	if !c.enabled {
		return
	}
	c.dropPrivate(r)
	start := 0
	for _, block := range r.Blocks {
		s := c.byKey[block.Key]
		switch {
		case s == nil:
			s = &segment{key: block.Key, start: start, end: start}
			c.byKey[block.Key] = s
		case s.users == 0:
			c.unlink(s)
		default:
			c.shared += s.common
		}
		reach := min(block.End, r.toRead)
		if s.users == 0 {
			s.common = max(0, reach-s.start)
		}
		s.users++
		s.end, start = max(s.end, reach), block.End
	}
}

// release makes idle what a request held, which was so many tokens.
func (c *cache) release(r *Request, tokens int, resumes bool) {
	if !c.enabled {
		return
	}
	blocksEnd := 0
	if len(r.Blocks) > 0 {
		blocksEnd = r.Blocks[len(r.Blocks)-1].End
	}
	switch {
	case tokens <= blocksEnd:
	case resumes:
		r.left = &segment{kind: private, start: blocksEnd, end: tokens}
		c.link(r.left)
	default:
		c.addDead(tokens - blocksEnd)
	}
	for i := len(r.Blocks) - 1; i >= 0; i-- {
		s := c.byKey[r.Blocks[i].Key]
		s.end = max(s.end, min(r.Blocks[i].End, tokens))
		s.users--
		if s.users > 0 {
			c.shared -= s.common
		} else {
			c.link(s)
		}
	}
}

func (c *cache) addDead(tokens int) {
	switch {
	case c.newest == nil: // with nothing to push out, they are as good as free space
	case c.newest.kind == dead:
		c.newest.end += tokens
		c.idle += tokens
	default:
		c.link(&segment{kind: dead, end: tokens})
	}
}

func (c *cache) dropPrivate(r *Request) {
	if r.left != nil && r.left.end > r.left.start {
		c.unlink(r.left)
	}
	r.left = nil
}

// evict cuts the idle tokens down to so many.
func (c *cache) evict(most int) {
	for c.idle > max(most, 0) {
		s := c.oldest
		cut := min(s.end-s.start, c.idle-most)
		s.end -= cut
		c.idle -= cut
		if s.end > s.start {
			continue
		}
		c.unlink(s)
		if s.kind == keyed {
			delete(c.byKey, s.key)
		}
	}
}

func (c *cache) link(s *segment) {
	s.older, s.newer = c.newest, nil
	if c.newest == nil {
		c.oldest = s
	} else {
		c.newest.newer = s
	}
	c.newest = s
	c.idle += s.end - s.start
}

func (c *cache) unlink(s *segment) {
	if s.older == nil {
		c.oldest = s.newer
	} else {
		s.older.newer = s.newer
	}
	if s.newer == nil {
		c.newest = s.older
	} else {
		s.newer.older = s.older
	}
	s.older, s.newer = nil, nil
	c.idle -= s.end - s.start
}
