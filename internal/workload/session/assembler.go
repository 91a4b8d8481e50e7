package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"
)

// A Note is what a reader keeps with a step. Wrap adds the step's file and line to an error.
type Note interface{ Wrap(error) error }

// Assembler puts the steps of a file together into sessions, and gives those out in order of their start.
//
// A file interleaves sessions, so it holds each until the reader is a certain way past its beginning.
type Assembler[N Note] struct {
	// Reach is how many bytes of the file are read ahead.
	Reach int64
	// ClampsLate starts at once a session that is listed too late for its time. Otherwise that is an error.
	ClampsLate bool
	// KeepsCommon says that the steps' blocks are marked already.
	KeepsCommon bool

	sessions Recent[int, *assembly[N]]
	// waiting are those that hold steps, in order of start.
	waiting []*assembly[N]
	common  commons
	// read is the place in the file, and held counts steps.
	read                 int64
	held, seen, numbered int
	lastStart            time.Duration
}

// assembly is a session of which some steps have been read.
type assembly[N Note] struct {
	*family
	steps []noted[N]
	// start is that of the steps that it holds. They were read from one place in the file to another.
	start    time.Duration
	from, to int64
	// number is set when its first part is given out, and lastStep is the highest in its parts so far.
	number, lastStep int
	into             *assembly[N]
}

type noted[N Note] struct {
	Step
	note N
}

// So many steps are held at most, and so many sessions remembered.
const mostHeld, mostRemembered = 50_000, 1 << 16

func (a *Assembler[N]) session(number int) *assembly[N] {
	s := a.sessions.Get(number)
	for s != nil && s.into != nil {
		s = s.into
	}
	return s
}

func (a *Assembler[N]) sessionOrNew(number int) *assembly[N] {
	s := a.session(number)
	if s == nil {
		s = &assembly[N]{family: new(family)}
		a.sessions.Limit = mostRemembered
		a.sessions.Put(number, s)
		a.seen++
	}
	return s
}

// Add takes a step that ends at a place in the file.
func (a *Assembler[N]) Add(step Step, note N, place int64) {
	s := a.sessionOrNew(step.Session)
	a.read = place
	a.hold(s, noted[N]{step, note})
	a.common.add(s.family, step.Blocks)
	for _, ref := range step.After {
		if other := a.session(ref.Session); other != nil && other != s && other.number == 0 {
			a.join(s, other, step.Session)
		}
	}
}

// AddAlone takes a request that is a session by itself, whatever it was linked to. If it was linked at all,
// what it repeats of its own conversation does not count as common.
func (a *Assembler[N]) AddAlone(step Step, note N, place int64) {
	if step.Step == 1 {
		a.common.isFlat = true
		a.common.add(new(family), step.Blocks)
	}
	step.After, a.read = nil, place
	a.hold(new(assembly[N]), noted[N]{step, note})
}

func (a *Assembler[N]) hold(s *assembly[N], steps ...noted[N]) {
	start := slices.MinFunc(steps, func(x, y noted[N]) int { return cmp.Compare(x.Start, y.Start) }).Start
	if len(s.steps) == 0 {
		s.from = a.read
	} else if start < s.start {
		a.release(s)
	}
	if len(s.steps) == 0 || start < s.start {
		at := sort.Search(len(a.waiting), func(i int) bool { return a.waiting[i].start > start })
		s.start, a.waiting = start, slices.Insert(a.waiting, at, s)
	}
	s.steps, s.to = append(s.steps, steps...), a.read
	a.held += len(steps)
}

func (a *Assembler[N]) release(s *assembly[N]) {
	from := sort.Search(len(a.waiting), func(i int) bool { return a.waiting[i].start >= s.start })
	at := from + slices.Index(a.waiting[from:], s)
	a.waiting = slices.Delete(a.waiting, at, at+1)
}

// join makes a sub-agent part of its parent's session, whose own steps have that number.
// It then follows the last of those to end before it began.
func (a *Assembler[N]) join(parent, child *assembly[N], own int) {
	for i := range child.steps {
		first, last := &child.steps[i], (*noted[N])(nil)
		for j := 0; j < len(parent.steps) && len(first.After) == 0; j++ {
			s := &parent.steps[j]
			isBefore := s.Session == own && s.Start < first.Start && s.End() <= first.Start
			if isBefore && (last == nil || s.End() > last.End()) {
				last = s
			}
		}
		if last != nil {
			first.After, first.Pause = []Ref{last.Ref}, first.Start-last.End()
		}
	}
	a.release(child)
	a.held -= len(child.steps)
	a.hold(parent, child.steps...)
	parent.from = min(parent.from, child.from)
	child.steps, child.into, child.family.into = nil, parent, parent.family
}

// Ready reports whether enough has been read to give out the earliest session.
func (a *Assembler[N]) Ready() bool {
	return len(a.waiting) > 0 && (a.read-a.waiting[0].from >= a.Reach || a.held >= mostHeld)
}

// Empty reports whether it holds nothing.
func (a *Assembler[N]) Empty() bool { return len(a.waiting) == 0 }

// Take gives out the earliest session, with the note of each request. atEnd says that no more will be added.
func (a *Assembler[N]) Take(atEnd bool) (Session, []N, error) {
	s := a.waiting[0]
	a.waiting[0], a.waiting = nil, a.waiting[1:]
	steps, err := a.inOrder(s)
	if err != nil {
		return Session{}, nil, err
	}
	whole := Session{Start: s.start, Resumes: s.number > 0}
	if a.numbered > 0 && s.start < a.lastStart {
		// A log lists a request when it ends, and a long one may be listed after many that began later.
		if first := steps[0]; first.End() < a.lastStart && !whole.Resumes && !a.ClampsLate {
			return Session{}, nil, first.note.Wrap(fmt.Errorf(
				"the session begins %v before one that is far above it; sort the file by time", a.lastStart-s.start))
		}
		whole.Start = a.lastStart
	}
	if !whole.Resumes {
		a.numbered++
		s.number = a.numbered
	}
	whole.Number, a.lastStart = s.number, whole.Start

	// A session that is still going keeps its last step back, so that a further part is certain.
	a.held, s.steps = a.held-len(steps), nil
	last := len(steps) - 1
	whole.Continues = !atEnd && last > 0 && s.to-s.from > a.read-s.to
	if whole.Continues {
		a.hold(s, steps[last])
		steps = steps[:last]
	}
	notes, index := make([]N, len(steps)), make(map[Ref]int, last)
	for i, step := range steps {
		r := Request{Pause: step.Pause, Took: step.Took, Prompt: step.Prompt, Output: step.Output, Blocks: step.Blocks}
		for _, ref := range step.After {
			if before, ok := index[ref]; ok {
				r.After = append(r.After, before)
			}
		}
		if slices.Sort(r.After); r.After == nil {
			r.Pause = step.Start - steps[0].Start
		}
		if !a.KeepsCommon {
			r.Blocks = a.common.mark(r.Blocks)
		}
		if i < last {
			index[step.Ref] = i
		}
		notes[i], s.lastStep, whole.Requests = step.note, max(s.lastStep, step.Step.Step), append(whole.Requests, r)
	}
	return whole, notes, nil
}

// inOrder sorts the steps by their start, but puts each after those that it waits for.
func (a *Assembler[N]) inOrder(s *assembly[N]) (sorted []noted[N], _ error) {
	if len(s.steps) == 1 && s.steps[0].After == nil {
		return s.steps, nil
	}
	slices.SortStableFunc(s.steps, func(x, y noted[N]) int { return cmp.Compare(x.Start, y.Start) })
	index := map[Ref]int{}
	for i, step := range s.steps {
		if _, twice := index[step.Ref]; twice {
			return nil, step.note.Wrap(errors.New("the session has this step twice; remove one"))
		}
		index[step.Ref] = i
	}
	begun, done := make([]bool, len(s.steps)), make([]bool, len(s.steps))
	var visit func(i int) error
	visit = func(i int) error {
		step := s.steps[i]
		if done[i] {
			return nil
		} else if begun[i] {
			return step.note.Wrap(fmt.Errorf(
				"step %d is in a cycle, and so waits for itself; correct what it comes after", step.Step.Step))
		}
		begun[i] = true
		for _, ref := range step.After {
			if before, ok := index[ref]; ok {
				if err := visit(before); err != nil {
					return err
				}
			} else if !a.wasGivenOut(ref, step.Ref) {
				return step.note.Wrap(fmt.Errorf("step %d comes after an unknown predecessor, step %d; "+
					"add that step, or correct what this one comes after", step.Step.Step, ref.Step))
			}
		}
		done[i], sorted = true, append(sorted, step)
		return nil
	}
	for i := range s.steps {
		if err := visit(i); err != nil {
			return nil, err
		}
	}
	return sorted, nil
}

// wasGivenOut reports whether a step may have been in an earlier part, or in a session that has been forgotten.
func (a *Assembler[N]) wasGivenOut(ref, follower Ref) bool {
	s := a.session(ref.Session)
	isOther := ref.Session != follower.Session
	if s != nil && s.number > 0 && (isOther || ref.Step <= s.lastStep) {
		return true
	}
	return a.seen > mostRemembered && (isOther || ref.Step < follower.Step)
}

// End is when the recorded reply ended.
func (s Step) End() time.Duration { return s.Start + s.Took }
