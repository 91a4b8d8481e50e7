package fleet

// This file plays a load against given times, in place of engines.

// Service is what the server does with one request, from when it is sent.
type Service struct {
	// Refused says that it is turned away, after TTFT.
	Refused               bool
	TTFT, ITL, LongestGap float64
	Waited                float64
	Cached                int
}

// Replay sends the load as [Fleet.Run] does, with all its users, caps, pauses and timers,
// but each request takes the time that it is given.
func Replay(load *Load, seed uint64, service func(request int) Service) Result {
	return Fleet{Seed: seed, Timeouts: true}.run(load, service)
}

// serve starts a request of a replay.
func (s *simulation) serve(f *flight) {
	f.service = s.service(int(f.index))
	end := s.now + f.service.TTFT
	if !f.service.Refused {
		end += f.service.ITL * float64(f.Output-1)
		s.setTimer(f)
	}
	s.events.push(event{at: end, kind: served, index: f.index})
}

// endService does nothing if the request has been closed already.
func (s *simulation) endService(i int32) {
	switch f := s.flights[i]; {
	case f == nil:
	case f.service.Refused:
		s.finish(f, Refused)
	default:
		s.finish(f, Done)
	}
}

// noteService fills in what a request of a replay has got by now.
func (s *simulation) noteService(f *flight, o *Outcome) {
	first := o.Sent + f.service.TTFT
	o.Cached, o.Waited = f.service.Cached, f.service.Waited
	switch {
	case o.Status == Done:
		o.Made = f.Output
	case o.Status == Refused || first > s.now:
		return
	default:
		o.Made = min(f.Output, 1+int((s.now-first)/max(f.service.ITL, 1e-9)))
	}
	o.First, o.Last, o.LongestGap = first, first+f.service.ITL*float64(o.Made-1), f.service.LongestGap
}
