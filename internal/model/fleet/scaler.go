package fleet

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/results"
)

// This file changes the number of replicas while a load is played.

// Scaler is told the requests in flight. It gives the replicas that serve from now on, and when to ask it again.
type Scaler func(now, inFlight float64) (ready int, next float64)

func (s *simulation) scale() {
	ready, next := s.scaler(s.now, float64(s.total))
	s.resize(ready)
	if len(s.events) > 0 && !math.IsInf(next, 1) {
		s.events.push(event{at: next, kind: scales})
	}
}

// resize adds replicas with an empty cache, or lets the newest finish what they have.
func (s *simulation) resize(ready int) {
	for len(s.serving) < ready {
		i := len(s.replicas)
		added := replica{Engine: engine.New(s.Model, rand.New(rand.NewPCG(s.Seed, uint64(2+i))))}
		added.OnGaps = s.OnGaps
		s.replicas, s.inFlight = append(s.replicas, added), append(s.inFlight, 0)
		s.serving = append(s.serving, int32(i))
	}
	for _, i := range s.serving[ready:] {
		s.replicas[i].draining = true
	}
	s.serving = s.serving[:ready]
}

// The defaults of Kubernetes' HorizontalPodAutoscaler. Times are in milliseconds.
const (
	syncPeriod    = 15_000
	tolerance     = 0.1
	stabilization = 300_000
	// In one period, the replicas may double or grow by so many, whichever is more.
	leastGrowth = 4
)

// Autoscaler works as Kubernetes' HorizontalPodAutoscaler does, on the mean requests in flight of a replica.
type Autoscaler struct {
	Min, Max  int
	Target    float64
	StartTime float64
	// Steps has each change in the replicas that are paid for, which include those that are starting.
	Steps []results.Step

	ready int
	// starting has the time at which each will be ready, in order.
	starting []float64
	// recommended has the replicas that each period of the stabilization window asked for.
	recommended [stabilization / syncPeriod]int
	periods     int
}

// Start returns a copy that begins at time 0, with so many replicas as far as its bounds allow.
func (a Autoscaler) Start(replicas int) *Autoscaler {
	a.ready = min(max(replicas, a.Min), a.Max)
	a.recommended[0], a.periods, a.Steps = a.ready, 1, []results.Step{{Replicas: a.ready}}
	return &a
}

// Clone returns one that goes on from the same state.
func (a Autoscaler) Clone() *Autoscaler {
	a.Steps, a.starting = slices.Clone(a.Steps), slices.Clone(a.starting)
	return &a
}

// Ready is the replicas that take requests.
func (a *Autoscaler) Ready() int { return a.ready }

// Scale is a [Scaler].
func (a *Autoscaler) Scale(now, inFlight float64) (ready int, next float64) {
	if now >= float64(a.periods)*syncPeriod {
		a.sync(now, inFlight)
	}
	for len(a.starting) > 0 && a.starting[0] <= now {
		a.ready, a.starting = a.ready+1, a.starting[1:]
	}
	next = float64(a.periods) * syncPeriod
	if len(a.starting) > 0 {
		next = min(next, a.starting[0])
	}
	return a.ready, next
}

func (a *Autoscaler) sync(now, inFlight float64) {
	current := a.ready + len(a.starting)
	desired := a.recommend(current, inFlight)
	a.recommended[a.periods%len(a.recommended)] = desired
	a.periods++
	if desired > current {
		desired = min(desired, max(2*current, current+leastGrowth), a.Max)
	} else {
		desired = max(a.Min, min(current, slices.Max(a.recommended[:])))
	}
	if desired == current {
		return
	}
	a.Steps = append(a.Steps, results.Step{At: TimeOf(now), Replicas: desired})
	for range desired - current {
		a.starting = append(a.starting, now+a.StartTime)
	}
	// Those that are still starting are the first to go.
	a.ready = min(a.ready, desired)
	a.starting = a.starting[:desired-a.ready]
}

// recommend counts a replica that is starting as idle if the others are over the target, and else as on the target.
// That damps a change, and never turns it round.
func (a *Autoscaler) recommend(current int, inFlight float64) int {
	wanted := inFlight / a.Target
	rises := wanted > float64(a.ready)
	if !rises {
		wanted += float64(len(a.starting))
	}
	ratio := wanted / float64(current)
	if math.Abs(ratio-1) <= tolerance || rises != (ratio > 1) {
		return current
	}
	return int(math.Ceil(wanted))
}
