package formats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

const (
	wekaList  = "requests"
	wekaBlock = 64
)

func isWeka(row, first rows.Row) bool {
	return row.Has("hashidscope") || first.Has("t") && first.Has("in", wekaList)
}

// weka reads a session at a time. Each is an object with a list of requests, among which are its sub-agents.
type weka struct {
	*Input
	linker           *session.Linker
	sessions, agents int
	blockSize        int
	isGlobal         bool
}

// An agent is a session or a sub-agent, with the requests of all those under it.
type agent struct {
	fields
	steps []Step
	// own counts the first steps, which it made itself.
	own      int
	children []child
	// The last request is held until the start of the next is known.
	held *wekaRequest
	name string
}

type child struct {
	steps []Step
	// place counts the parent's own requests that are listed before it.
	place int
}

type wekaRequest struct {
	session.Call
	think    time.Duration
	hasThink bool
	place    rows.Place
}

func openWeka(in *Input) Reader { return &weka{Input: in, linker: session.NewLinker()} }

func (r *weka) Next() ([]Step, error) {
	row, err := r.Reader.Next()
	if err != nil {
		return nil, err
	}
	f, place := fields{Row: row}, r.Place()
	f.need(wekaList, wekaList)
	r.sessions++
	r.blockSize, r.isGlobal = cmp.Or(f.tokens("blocksize"), wekaBlock), f.text("hashidscope") == "global"
	if f.err != nil {
		return nil, r.Wrap(f.err)
	}
	if !r.isGlobal || r.SharesNothing {
		r.linker.Forget()
	}
	a, err := r.readAgent(row, r.Opens)
	if err != nil {
		return nil, err
	}
	if cmp.Or(a.tokens("blocksize"), wekaBlock) != r.blockSize || (a.text("hashidscope") == "global") != r.isGlobal {
		return nil, place.Wrap(errors.New("block_size or hash_id_scope comes after requests; put them first"))
	}
	r.SharesNothing = !r.isGlobal
	r.Unused(a.Row)

	// The linker took each agent for a session.
	numbers, first := map[session.Ref]session.Ref{}, time.Duration(0)
	for i, s := range a.steps {
		numbers[s.Ref] = session.Ref{Session: r.sessions, Step: i + 1}
		if i == 0 || s.Start < first {
			first = s.Start
		}
	}
	for i := range a.steps {
		s := &a.steps[i]
		s.Ref, s.Start = numbers[s.Ref], s.Start-first
		for j, ref := range s.After {
			s.After[j] = numbers[ref]
		}
	}
	return a.steps, nil
}

// readAgent reads the list of requests that is in a row, or that follows it.
func (r *weka) readAgent(row rows.Row, follows bool) (*agent, error) {
	r.agents++
	a := &agent{fields: fields{Row: row}, name: strconv.Itoa(r.agents)}
	list, _ := row.Take(wekaList)
	items, isList := list.List()
	if !isList {
		return nil, r.Wrap(errors.New(`requests is not a list; write it like [{"t": 0, "in": 600, "out": 50}]`))
	}
	for _, item := range items {
		entry, _ := item.Object()
		if err := r.readEntry(a, entry, false); err != nil {
			return nil, err
		}
	}
	for follows {
		entry, err := r.Reader.Next()
		if err == nil && r.Closes {
			a.Row = append(a.Row, entry...)
			break
		} else if err == nil {
			err = r.readEntry(a, entry, r.Opens)
		}
		if err != nil {
			return nil, err
		}
	}
	r.link(a)
	for _, c := range a.children {
		a.adopt(c)
	}
	return a, nil
}

func (r *weka) readEntry(a *agent, row rows.Row, follows bool) error {
	f := fields{Row: row}
	if row.Has(wekaList) {
		r.link(a)
		return r.readSubAgent(a, row, follows)
	} else if f.text("type") == "subagent" { // its requests were not captured
		return nil
	}
	for _, name := range []string{"t", "in", "out"} {
		f.need(name, name)
	}
	next := &wekaRequest{place: r.Place()}
	next.Session, next.Prompt, next.Output = a.name, max(1, f.tokens("in")), max(1, f.tokens("out"))
	next.Start, _ = f.duration(time.Second, "t")
	took, _ := f.duration(time.Second, "apitime")
	next.End = next.Start + took
	next.think, next.hasThink = f.duration(time.Second, "thinktime")
	if list, ok := row.Take("hashids"); ok {
		ids, ok := list.IDs()
		if most := (next.Prompt + r.blockSize - 1) / r.blockSize; !ok || len(ids) > most {
			f.fail(fmt.Errorf("hash_ids is not a list of at most %d ids, for blocks of %d tokens; "+
				"correct it, or block_size", most, r.blockSize))
		}
		next.SetIDs(ids, r.blockSize)
	}
	if f.err != nil {
		return r.Wrap(f.err)
	}
	r.Unused(row)
	if last := a.held; last != nil && last.Start < next.Start && endsBy(last.End, next.Start) {
		last.End = min(last.End, next.Start)
	}
	r.link(a)
	a.held = next
	return nil
}

// endsBy allows for a start that was cut to whole seconds, as most are.
func endsBy(end, start time.Duration) bool {
	return end <= start || start%time.Second == 0 && end < start+time.Second
}

// link adds the request that is held.
func (r *weka) link(a *agent) {
	if a.held == nil {
		return
	}
	s := r.linker.Add(a.held.Call)
	last := len(a.steps) - 1
	if a.held.hasThink && last >= 0 && slices.Contains(s.After, a.steps[last].Ref) && len(s.After) == 1 {
		s.Pause = a.held.think
	}
	a.own, a.steps = a.own+1, append(a.steps, Step{s, a.held.place})
	a.held = nil
}

func (r *weka) readSubAgent(parent *agent, row rows.Row, follows bool) error {
	place := r.Place()
	a, err := r.readAgent(row, follows)
	if err != nil || len(a.steps) == 0 {
		return err
	}
	a.Take("type")
	start, _ := a.duration(time.Second, "t")
	// Some files time a sub-agent's requests from its own start, and others from that of the session.
	if first := a.steps[0].Start; first == 0 || first < start-time.Second {
		for i := range a.steps {
			a.steps[i].Start += start
		}
	}
	r.Unused(a.Row)
	parent.children = append(parent.children, child{a.steps, parent.own})
	return place.Wrap(a.err)
}

// adopt has a sub-agent follow its parent's last request to end before it. The first to begin after it waits for it.
func (a *agent) adopt(c child) {
	var end time.Duration
	isAwaited := map[session.Ref]bool{}
	for i := range c.steps {
		s := &c.steps[i]
		end = max(end, s.End())
		for _, ref := range s.After {
			isAwaited[ref] = true
		}
		if len(s.After) > 0 {
			continue
		}
		for _, before := range slices.Backward(a.steps[:c.place]) {
			if endsBy(before.End(), s.Start.Truncate(time.Second)) || before.End() <= s.Start {
				s.After, s.Pause = []session.Ref{before.Ref}, max(0, s.Start-before.End())
				break
			}
		}
	}
	later := a.steps[c.place:a.own]
	if i := slices.IndexFunc(later, func(s Step) bool { return endsBy(end, s.Start) }); i >= 0 {
		next := &later[i]
		next.Pause = min(next.Pause, max(0, next.Start-end))
		for _, s := range c.steps {
			if !isAwaited[s.Ref] {
				next.After = append(next.After, s.Ref)
			}
		}
	}
	a.steps = append(a.steps, c.steps...)
}
