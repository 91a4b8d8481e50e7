package workload

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// loopPlayer plays the trace round and round, for a closed loop.
type loopPlayer struct {
	*Workload
	sessionStream
	// first are the sessions that are under way when the level begins.
	first []play
	// passed were read in looking for the later parts of another session.
	passed []*traceSession
	pass   int
	// yielded says that this pass has had a session.
	yielded bool
}

func (p *loopPlayer) next() (play, error) {
	if len(p.first) > 0 {
		first := p.first[0]
		p.first = p.first[1:]
		return first, nil
	}
	s, err := p.nextWhole()
	if errors.Is(err, io.EOF) && p.yielded {
		if err = p.rewind(); err == nil {
			p.pass++
			s, err = p.nextWhole()
		}
	}
	return play{traceSession: s, copy: p.pass}, err
}

// nextWhole joins the parts of a session, since one user must play them all.
func (p *loopPlayer) nextWhole() (*traceSession, error) {
	whole, err := p.take(func(*traceSession) bool { return true })
	for err == nil && whole.Continues {
		var part *traceSession
		if part, err = p.take(func(s *traceSession) bool { return s.Number == whole.Number }); err == nil {
			whole = p.Trace.joined(whole, part)
		}
	}
	if whole != nil && errors.Is(err, io.EOF) { // the window has cut its end off
		err = nil
	}
	p.yielded = p.yielded || err == nil
	return whole, err
}

// take returns the first session or part that is wanted, and keeps those that it had to read past.
func (p *loopPlayer) take(wanted func(*traceSession) bool) (*traceSession, error) {
	if i := slices.IndexFunc(p.passed, wanted); i >= 0 {
		s := p.passed[i]
		p.passed = slices.Delete(p.passed, i, i+1)
		return s, nil
	}
	for {
		s, err := p.sessionStream.next()
		if err != nil || wanted(s) {
			return s, err
		}
		p.passed = append(p.passed, s)
	}
}

// joined makes one session of two parts. The first requests of the later wait for all of the earlier.
func (t *Trace) joined(earlier, later *traceSession) *traceSession {
	whole, before := *earlier, len(earlier.Requests)
	whole.Continues = later.Continues
	whole.Requests = slices.Concat(earlier.Requests, later.Requests)
	if earlier.entries != nil || later.entries != nil {
		whole.entries = make([]entry, len(whole.Requests))
		copy(whole.entries, earlier.entries)
		copy(whole.entries[before:], later.entries)
	}

	isFollowed := make([]bool, before)
	for _, r := range earlier.Requests {
		for _, i := range r.After {
			isFollowed[i] = true
		}
	}
	var last []int
	for i, followed := range isFollowed {
		if !followed {
			last = append(last, i)
		}
	}
	gap := later.Start - earlier.Start - timelineOf(earlier.Requests, 0).end()
	for i := before; i < len(whole.Requests); i++ {
		r := &whole.Requests[i]
		r.After = slices.Clone(r.After)
		for j := range r.After {
			r.After[j] += before
		}
		if len(r.After) == 0 {
			r.After, r.Pause = last, t.capped(max(0, gap+r.Pause))
		}
	}
	return &whole
}

func (p *loopPlayer) rewind() error {
	again, err := p.openSessions()
	if err == nil {
		p.close()
		p.sessionStream, p.passed, p.yielded = again, nil, false
	}
	return err
}

// pickFirst finds what the users would be in the middle of after a long time. It lays a sample of sessions end to
// end, and puts the users at even distances along it. So a long session is picked as much more often as it is alive.
func (p *loopPlayer) pickFirst(playback Playback, rng *rand.Rand) error {
	const leastSample = 64
	var sample []*traceSession
	var lengths []time.Duration
	var total time.Duration
	for len(sample) < max(leastSample, playback.Sessions) {
		s, err := p.nextWhole()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		length := timelineOf(s.Requests, playback.Typical).lastStart()
		sample, lengths, total = append(sample, s), append(lengths, length), total+length
	}
	if total == 0 { // lone requests have no middle
		return p.rewind()
	}
	step := float64(total) / float64(playback.Sessions)
	place := rng.Float64() * step
	for i, s := range sample {
		for ; place < float64(lengths[i]) && len(p.first) < playback.Sessions; place += step {
			// Several users may be in one session, so each has a copy that no pass has.
			first := play{traceSession: s, copy: -1 - len(p.first), joinedAt: 1 + time.Duration(place)}
			p.first = append(p.first, first)
		}
		place -= float64(lengths[i])
	}
	return nil
}
