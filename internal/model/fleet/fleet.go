// Package fleet plays a load against replicas of a modelled server, in computed time.
//
// A router gives each request to one of them. The same seed gives the same result.
package fleet

import (
	"math"
	"math/rand/v2"

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
)

// Fleet is replicas that are all alike.
type Fleet struct {
	Model    servermodel.Model
	Replicas int
	// Router is one of [results.Routers]. Empty stands for the least busy.
	Router string
	// NewScaler, if set, makes what changes the number of replicas as a load is played.
	NewScaler func() Scaler
	Seed      uint64
	// OnGaps is as in [engine.Engine].
	OnGaps func(length float64, count int)
	// Timeouts makes those of the requests count. Their timers slow a simulation down.
	Timeouts bool
}

type replica struct {
	*engine.Engine
	busy bool
	// draining says that it gets no further requests.
	draining bool
	version  int32
	// endsAt is when the steps under way end; 0 if they have not begun.
	endsAt   float64
	frontEnd servermodel.FrontEnd
}

// flight is a request in flight.
type flight struct {
	engine.Request
	index, replica int32
	// closedAs is its status if it is closed before it is done.
	closedAs Status
	// service is set in a replay.
	service Service
}

type simulation struct {
	*Fleet
	load *Load
	// service is nil unless this is a replay.
	service func(request int) Service
	result  Result
	now     float64
	events  events
	// noise is apart from the engines', so that a request's overhead is the same under any model.
	noise *rand.Rand

	replicas []replica
	inFlight []int // by replica
	router
	scaler           Scaler
	flights          []*flight // by request
	spare            []*flight
	total, fallenDue int
	// walks has the sessions under way by their first request, and laterParts the part that waits for each.
	walks      map[int32]*level.Walk
	laterParts map[int32]int32
	// next is the first arrival that has not come, and held are those that wait under the cap.
	next     int
	held     []int32
	nextFree float64 // for the spacing of a closed loop
}

// Run plays the load until all that was sent has ended.
func (f Fleet) Run(load *Load) Result { return f.run(load, nil) }

func (f Fleet) run(load *Load, service func(int) Service) Result {
	s := &simulation{
		Fleet: &f, load: load, service: service, noise: rand.New(rand.NewPCG(f.Seed, 1)),
		flights: make([]*flight, len(load.Requests)),
	}
	s.result.Outcomes = make([]Outcome, len(load.Requests))
	s.resize(max(1, f.Replicas))
	if f.NewScaler != nil {
		s.scaler = f.NewScaler()
		s.events.push(event{kind: scales})
	}
	for i := range s.replicas {
		for _, prefix := range load.Warm {
			s.replicas[i].RememberPrefix(prefix)
		}
	}
	for _, past := range load.History {
		s.replicas[s.homeOf(past.Session)].RememberPrefix(past.Blocks...)
	}
	for user := range load.Users {
		s.events.push(event{at: float64(user) * load.Stagger, kind: userIsFree})
	}
	if load.Users == 0 {
		s.scheduleArrival()
	}
	if load.Cap > 0 && load.Until > 0 {
		s.events.push(event{at: load.Until, kind: sendingEnds})
	}
	for len(s.events) > 0 {
		s.handle(s.events.pop())
	}
	for _, r := range s.replicas {
		s.result.Preemptions += r.Preemptions
		peak := &s.result.Peak
		peak.Streams = max(peak.Streams, r.Peak.Streams)
		peak.HeldTokens = max(peak.HeldTokens, r.Peak.HeldTokens)
		peak.StepTokens = max(peak.StepTokens, r.Peak.StepTokens)
	}
	return s.result
}

func (s *simulation) handle(e event) {
	s.now = e.at
	switch e.kind {
	case userIsFree:
		if i, ok := s.takeArrival(); ok {
			s.begin(i)
		}
	case arrives:
		s.arrive(e.index)
	case pauseEnds:
		s.schedule(e.index, s.now)
	case fallsDue:
		s.fallDue(e.index)
	case queues:
		s.queue(e.index)
	case scales:
		s.scale()
	case sendingEnds:
		s.dropHeld()
	case givesUp:
		s.giveUp(e.index)
	case served:
		s.endService(e.index)
	case stepBegins:
		s.beginStep(e.index)
	case stepEnds:
		if e.version == s.replicas[e.index].version {
			s.endStep(e.index)
		}
	}
}

// takeArrival returns the next request that is no later turn.
func (s *simulation) takeArrival() (_ int32, ok bool) {
	for ; s.next < len(s.load.Requests) || s.askForMore(); s.next++ {
		if s.load.Requests[s.next].Turn == 0 {
			s.next++
			return int32(s.next - 1), true
		}
	}
	return 0, false
}

func (s *simulation) askForMore() bool {
	if s.load.More == nil {
		return false
	}
	more := s.load.More(s.now) // it may add requests even as it gives up
	added := len(s.load.Requests) - len(s.flights)
	s.flights = append(s.flights, make([]*flight, added)...)
	s.result.Outcomes = append(s.result.Outcomes, make([]Outcome, added)...)
	return more
}

func (s *simulation) scheduleArrival() {
	i, ok := s.takeArrival()
	if ok && s.mayFallDue(s.load.Requests[i].Due) {
		s.events.push(event{at: s.load.Requests[i].Due, kind: arrives, index: i})
	}
}

// arrive starts an arrival of an open loop.
func (s *simulation) arrive(i int32) {
	if s.load.Requests[i].Session == nil {
		s.fallDue(i)
	} else {
		s.begin(i)
	}
	s.scheduleArrival()
}

// mayFallDue reports whether sending goes on until then.
func (s *simulation) mayFallDue(at float64) bool {
	ended := s.load.Until > 0 && at >= s.load.Until
	s.result.CutOff = s.result.CutOff || ended
	return !ended && !s.result.Swamped && !s.allDue()
}

func (s *simulation) allDue() bool { return s.load.MostDue > 0 && s.fallenDue >= s.load.MostDue }

// schedule makes a request fall due, unless sending has ended by then.
func (s *simulation) schedule(i int32, at float64) {
	if s.load.Spacing > 0 {
		at = max(at, s.nextFree)
		s.nextFree = max(s.nextFree, s.now) + s.load.Spacing
	}
	if s.mayFallDue(at) {
		s.events.push(event{at: at, kind: fallsDue, index: i})
	}
}

func (s *simulation) fallDue(i int32) {
	if s.allDue() {
		return
	}
	s.fallenDue++
	if most := s.load.MostInFlight; most > 0 && s.total+len(s.held) >= most {
		s.result.Swamped = true
		return
	}
	s.result.Outcomes[i].Due = s.now
	if walk := s.walkOf(i); walk != nil {
		walk.FallsDue(TimeOf(s.now))
	}
	if s.load.Cap > 0 && s.total >= s.load.Cap {
		s.held = append(s.held, i)
	} else {
		s.send(i)
	}
}

func (s *simulation) dropHeld() {
	for _, i := range s.held {
		s.result.Outcomes[i].Status, s.result.Outcomes[i].End = Unsent, s.now
		s.endTurn(i, Unsent)
	}
	s.result.CutOff = s.result.CutOff || len(s.held) > 0
	s.held = nil
}

func (s *simulation) send(i int32) {
	r := &s.load.Requests[i]
	f := s.newFlight()
	*f = flight{index: i, replica: s.route(r)}
	f.Request = engine.Request{
		Prompt: max(1, r.Prompt), Output: max(1, r.Output),
		Blocks: r.Blocks, Reusable: r.Reusable, Owner: f,
	}
	s.flights[i] = f
	if s.inFlight[f.replica] == 0 {
		s.result.Busy -= s.now
	}
	s.inFlight[f.replica]++
	s.total++
	s.result.PeakInFlight = max(s.result.PeakInFlight, s.total)
	s.result.Outcomes[i].Sent = s.now
	if s.service != nil {
		s.serve(f)
		return
	}
	overhead := s.replicas[f.replica].frontEnd.Overhead(&s.Model, s.now, r.Prompt, s.noise.NormFloat64())
	s.events.push(event{at: s.now + overhead, kind: queues, index: i})
}

func (s *simulation) newFlight() (f *flight) {
	if last := len(s.spare) - 1; last >= 0 {
		f, s.spare = s.spare[last], s.spare[:last]
		return f
	}
	return new(flight)
}

func (s *simulation) queue(i int32) {
	f := s.flights[i]
	if s.replicas[f.replica].Full() {
		s.finish(f, Refused)
		return
	}
	s.setTimer(f)
	s.replicas[f.replica].Submit(&f.Request, s.now)
	s.wake(f.replica)
}

// setTimer plans to close a request for the first of the reasons that it has.
func (s *simulation) setTimer(f *flight) {
	r, o := &s.load.Requests[f.index], &s.result.Outcomes[f.index]
	at := math.Inf(1)
	if s.load.CancelAt > 0 {
		at, f.closedAs = s.load.CancelAt, Cancelled
	}
	if r.GiveUpAfter > 0 && o.Due+r.GiveUpAfter < at {
		at, f.closedAs = o.Due+r.GiveUpAfter, GivenUp
	}
	if s.Timeouts && r.Timeout > 0 && o.Sent+r.Timeout < at {
		at, f.closedAs = o.Sent+r.Timeout, TimedOut
	}
	if f.closedAs != NeverDue {
		s.events.push(event{at: max(s.now, at), kind: givesUp, index: f.index})
	}
}

// wake makes a replica look at its queue as soon as it can.
func (s *simulation) wake(index int32) {
	switch r := &s.replicas[index]; {
	case !r.busy:
		r.busy = true
		s.events.push(event{at: s.now, kind: stepBegins, index: index})
	case r.endsAt > 0:
		if end := r.Interrupt(s.now); end < r.endsAt {
			s.planEnd(index, end)
		}
	}
}

func (s *simulation) planEnd(index int32, at float64) {
	r := &s.replicas[index]
	r.version++
	r.endsAt = at
	s.events.push(event{at: at, kind: stepEnds, index: index, version: r.version})
}

func (s *simulation) beginStep(index int32) {
	r := &s.replicas[index]
	end, busy := r.Begin(s.now, math.MaxInt)
	r.busy = busy
	if busy {
		s.planEnd(index, end)
	}
}

func (s *simulation) endStep(index int32) {
	r := &s.replicas[index]
	r.endsAt = 0
	for _, ended := range r.End(s.now) {
		s.finish(ended.Owner.(*flight), Done)
	}
	s.beginStep(index)
}

func (s *simulation) giveUp(i int32) {
	f := s.flights[i]
	if f == nil {
		return
	}
	if s.service == nil {
		r := &s.replicas[f.replica]
		if r.endsAt > 0 {
			r.CatchUp(s.now)
		}
		r.Remove(&f.Request)
		s.wake(f.replica)
	}
	s.finish(f, f.closedAs)
}

func (s *simulation) finish(f *flight, status Status) {
	i := f.index
	o := &s.result.Outcomes[i]
	o.Status, o.End = status, s.now
	if s.service != nil {
		s.noteService(f, o)
	} else {
		o.First, o.Last, o.LongestGap = f.First, f.Last, f.LongestGap
		o.Made, o.Cached, o.Waited = s.replicas[f.replica].Made(&f.Request), f.Cached, max(0, f.Started-f.Queued)
	}
	s.inFlight[f.replica]--
	if s.inFlight[f.replica] == 0 {
		s.result.Busy += s.now
	}
	s.total--
	s.flights[i], s.spare = nil, append(s.spare, f)

	if len(s.held) > 0 {
		s.send(s.held[0])
		s.held = s.held[1:]
	}
	if isOver := s.endTurn(i, status); isOver && s.load.Users > 0 {
		s.events.push(event{at: s.now + s.backoff(status), kind: userIsFree})
	}
}

// backoff is how long a closed loop's user waits before the next request, as a live one does.
func (s *simulation) backoff(status Status) float64 {
	if status != Refused {
		return 0
	}
	const brief = 250
	return brief * (1 + s.noise.Float64())
}
