package capacity

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/results"
)

// This file has the search's use of a fitted model: to aim its trials, and to have an answer if they cannot all be run.

// firstLoad explores, and probes the server's steps if the budget looks too short for counting requests.
func (s *search) firstLoad() (load float64, err error) {
	// Exploring takes a few rounds of whole conversations at each of several loads.
	const rounds = 40
	if !s.conversation.Recorded && s.Typical.Seconds()*s.conversation.LongTurns*rounds > s.Left().Seconds() {
		err = s.probe()
	}
	if err != nil {
		return 0, err
	}
	load, err = s.explore()
	if err != nil || load == 0 || s.result.Outcome != results.OutOfTime {
		return load, err
	}
	const trials, requests = 4, 400 // of the shortest search that can succeed
	each := requests/(usualShareOfPeak*s.result.PeakRate) + 2*s.conversation.RampUp(s.loneE2E)
	if trials*each > s.Left().Seconds() {
		err = s.probe()
	}
	return load, err
}

func (s *search) probe() error {
	if s.Probe == nil || s.probed {
		return nil
	}
	s.probed = true
	const most = 2 * time.Minute
	forTrials := s.Left() * 2 / 5 // they can still bear the model out, or speak against it
	return s.Probe(min(s.Left()-forTrials, most))
}

// aimed puts a trial just to the side of the model's capacity that the bracket still lacks.
// After a few, the trials themselves are the better guide, and the planned load stays.
func (s *search) aimed(planned float64) float64 {
	if s.By == results.SearchSessions {
		return s.aimedAtSessions(planned)
	}
	const mostAimed = 3
	if s.Aim == nil || s.low != nil && s.high != nil || len(s.points) >= mostAimed || s.quotaMeasured {
		return planned
	}
	capacity := s.Aim()
	if capacity == 0 {
		return planned
	}
	side, load := math.Sqrt(s.precision), 0.0
	switch {
	case s.low != nil:
		load = max(capacity*side, s.low.load*side*side)
	case s.high != nil:
		load = min(capacity/side, s.high.load/side/side)
	case len(s.points) > 0:
		return planned
	default:
		load = capacity / side
	}
	// The model may rest on little, so it moves a load only so far: less upwards, where a mistake floods the server.
	const mostDown, mostUp = 3, 1.5
	load = min(max(load, planned/mostDown), mostUp*planned)
	if s.byUsers() {
		return s.wholeUsers(load)
	}
	return rounded(load)
}
