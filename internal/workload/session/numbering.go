package session

import "slices"

// numbering gives out the IDs of blocks, from 1. It keeps the recent prompts in a radix tree, with an ID for each edge.
type numbering struct {
	edges Recent[fork, *edge]
	last  uint64
}

type edge struct {
	id    uint64
	marks []mark
}

// A mark is a piece, with its end in the tokens of the first prompt that had it.
type mark struct {
	hash uint64
	end  int
}

// A position is the place after so many marks of an edge. The zero position is the start of every prompt.
type position struct {
	id    uint64
	marks int
}

// A fork is where an edge begins, and its first hash.
type fork struct {
	position
	hash uint64
}

func (e *edge) weight() int {
	const overhead = 8 // in marks
	return overhead + len(e.marks)
}

// A path is the start of a prompt, as far as it has been seen before.
type path struct {
	// positions has the place after each piece.
	positions []position
	blocks    []Block
	edge      *edge
}

func (p *path) at() position {
	if len(p.positions) == 0 {
		return position{}
	}
	return p.positions[len(p.positions)-1]
}

func (p *path) step(e *edge, i int) {
	p.edge, p.positions = e, append(p.positions, position{e.id, i + 1})
	p.blocks = Grow(p.blocks, e.id, e.marks[i].end)
}

func (n *numbering) walk(pieces []piece) path {
	p := path{positions: make([]position, 0, len(pieces))}
	for _, next := range pieces {
		at := p.at()
		if p.edge != nil && at.marks < len(p.edge.marks) && p.edge.marks[at.marks].hash == next.hash {
			p.step(p.edge, at.marks)
		} else if e := n.edges.Get(fork{at, next.hash}); e != nil {
			p.step(e, 0)
		} else {
			break
		}
	}
	return p
}

// add takes a path to the end of its prompt. goesOn allows the new part the ID of the old.
func (n *numbering) add(p *path, c *Call, goesOn bool) {
	seen, total := len(p.positions), c.pieces[len(c.pieces)-1]
	known, from := End(p.blocks), piece{}
	if seen > 0 {
		from = c.pieces[seen-1]
	}
	if c.Prompt == 0 {
		c.Prompt = known + (total.end-from.end+bytesPerToken-1)/bytesPerToken
	}
	if seen == len(c.pieces) {
		p.blocks = Cut(p.blocks, c.Prompt)
		return
	}
	known = min(known, c.Prompt-1)
	p.blocks = Cut(p.blocks, known)
	e := p.edge
	if !goesOn || e == nil || p.at().marks < len(e.marks) {
		e = &edge{id: n.newID()}
		n.edges.Put(fork{p.at(), c.pieces[seen].hash}, e)
	}
	n.edges.weight += len(c.pieces) - seen
	for _, next := range c.pieces[seen:] {
		end := next.end
		if c.isText { // the new text shares out the tokens that the old leaves
			end = known + (next.weight-from.weight)*(c.Prompt-known)/(total.weight-from.weight)
		}
		e.marks = append(e.marks, mark{next.hash, end})
		p.step(e, len(e.marks)-1)
	}
}

func (n *numbering) newID() uint64 {
	n.last++
	return n.last
}

// End is where the last block ends.
func End(blocks []Block) int {
	if len(blocks) == 0 {
		return 0
	}
	return blocks[len(blocks)-1].End
}

// Cut returns a copy of the blocks of a prompt's first tokens.
func Cut(blocks []Block, tokens int) (cut []Block) {
	for _, b := range blocks {
		cut = Grow(cut, b.ID, min(b.End, tokens))
	}
	return slices.Clip(cut)
}

// Grow adds the stretch of an ID up to an end, if that lies further on. It may change the last block.
func Grow(blocks []Block, id uint64, end int) []Block {
	switch last := len(blocks) - 1; {
	case end <= End(blocks):
	case last >= 0 && blocks[last].ID == id:
		blocks[last].End = end
	default:
		blocks = append(blocks, Block{ID: id, End: end})
	}
	return blocks
}
