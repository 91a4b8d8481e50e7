package capacity

import (
	"cmp"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file sizes one trial, runs it and judges it.

// fewestRequests are what a trial needs for its rate, and its row in the report, to mean anything.
const fewestRequests = 20

// trialAt sizes a trial, so that it can last at least so long. Its first skip records are not judged.
func (s *search) trialAt(load float64, least time.Duration) (t Trial, skip int) {
	const (
		// A trial's start and end must be a small part of it.
		requestsPerUser, requestsPerInService = 10, 20
		// With so many in flight it is given up as a backlog, which no steady queue reaches by chance.
		leastInFlight, timesInService, timesPausing = 200, 8, 2
	)
	var requestRate float64
	if s.byUsers() {
		cycle := s.conversation.Seconds(s.loneE2E)
		requestRate = load * s.conversation.Turns / cycle
		// Users who all start at once are not the load that is asked about.
		t = Trial{Users: int(load), Requests: requestsPerUser * int(load), Stagger: seconds(cycle)}
		skip = t.Users
		if s.conversation.Recorded { // its sessions are joined at all their stages
			t.Stagger, skip = seconds(s.loneE2E), 0
		}
	} else {
		requestRate = load * s.conversation.Turns
		// By Little's law so many would be in flight without any queue.
		// A conversation is in flight while it pauses too.
		inService, pausing := requestRate*s.loneE2E, load*s.conversation.Pause.Seconds()
		t = Trial{Rate: rounded(load), Requests: int(requestsPerInService * inService)}
		t.InFlight = leastInFlight + int(timesInService*inService+timesPausing*pausing)
	}
	// The requests of conversations' ramp-up and drain are not judged either, so more are sent.
	unjudgedTime := 2 * s.conversation.RampUp(s.loneE2E)
	t.Requests += s.trialRequests + int(requestRate*(unjudgedTime+2*least.Seconds()))
	t.Rest = min(s.rest, s.Left()/2)
	return t, skip
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// arrivalCounter measures the rate that a trial really offered, which in a short one can be far from that asked.
type arrivalCounter struct {
	count       int
	first, last stats.Time
}

func (a *arrivalCounter) add(r *stats.Record) {
	if r.Turn > 1 {
		return
	}
	if a.count == 0 {
		a.first = r.Due
	}
	a.count++
	a.last = r.Due
}

func (a *arrivalCounter) rate() (_ float64, known bool) {
	const fewest = 10
	return float64(a.count-1) / (a.last - a.first).Seconds(), a.count >= fewest && a.last > a.first
}

// run runs one trial under a judge, ignoring its first skip records, and lists it in the result.
func (s *search) run(t Trial, skip int, enough func(point) bool) (point, error) {
	// The risk holds for a trial right on the boundary. Most lie well to one side, and err far less.
	risk := 0.14
	if s.conversation.Recorded { // misses come in runs, while a few large sessions happen to be alive together
		risk = 0.02
	}
	watch := settle.New(s.Method, t.Rate > 0, risk)
	p := point{load: t.Rate + float64(t.Users), index: len(s.result.Trials)}
	full := settle.FullLoad{Conversation: s.conversation}
	var arrivals arrivalCounter
	stopped, least := false, s.least()

	t.Within = cmp.Or(t.Within, s.Left()-t.Rest)
	t.Watch = func(r *stats.Record) bool {
		if stopped {
			return true
		}
		arrivals.add(r)
		ready := []*stats.Record{r}
		if !t.Exploring {
			ready = full.Take(r)
		}
		for _, r := range ready {
			skip--
			if stopped || skip >= 0 || r.Outcome == stats.Cancelled {
				continue
			}
			wasBrief := p.lasted < least
			p.lasted = time.Duration(r.Due - arrivals.first)
			worthALook := watch.Add(r)
			if worthALook || wasBrief && p.lasted >= least {
				p.State = watch.State()
				stopped = enough(p)
			}
		}
		return stopped
	}
	level, err := s.Run(t)
	if level == nil {
		return p, err
	}
	p.level, p.State = level, watch.State()
	// The report covers every request of the level, so a pass must hold for them all too.
	p.missedSoFar = p.Requests >= fewestRequests && p.Excess > 0 && !p.Unknown ||
		judge.Level(&results.Run{Method: *s.Method}, level).Outcome == results.Missed
	s.notePause(level)

	trial := results.Trial{Level: p.index}
	if rate, known := arrivals.rate(); t.Rate > 0 && known && s.By != results.SearchScale {
		p.load = rounded(rate)
		trial.Rate = new(p.load)
	}
	trial.Verdict = p.conclude()
	s.result.Trials = append(s.result.Trials, trial)
	return p, err
}

// notePause counts a pause that is long enough to bear on an SLO.
func (s *search) notePause(l *results.Level) {
	s.elapsed += seconds(l.Duration)
	if judge.PauseMatters(s.Method, l) {
		s.paused++
	}
}

// conclude adds what the whole level shows to what the judge saw, and returns the trial's verdict.
func (p *point) conclude() string {
	l := p.level
	queued := l.Diagnosis.Cause == results.CauseQueueing && l.Load.Mode == results.Open
	switch {
	case l.Stopped == results.StoppedInFlight:
		p.Met, p.Backlog = false, settle.Growing
	case l.Stopped == results.StoppedFailing:
		p.Met, p.Missed = false, true
	// The judge looks for waits that grow with the due time, and so sees no backlog where the newest go first.
	case l.Little.Verdict == stats.Violated && p.Backlog == settle.Unsure:
		p.Backlog = settle.Growing
	// Requests that were given up in the queue made way for the rest, which only hides the backlog.
	case l.Failures(stats.KindStalled) > 0 && queued:
		p.Met, p.Backlog = false, settle.Growing
	case p.starved() && p.Backlog == settle.Steady:
		p.Met, p.Backlog = false, settle.Unsure
	}
	switch {
	case l.BadReplies() && !p.Missed:
		p.Met, p.Missed, p.Tightest, p.Excess = false, true, results.TrialBadReplies, max(p.Excess, wellMissed)
		return results.TrialMissed
	case p.Missed:
		if turnedAway(l) {
			p.Tightest = results.TrialRateLimit
		}
		return results.TrialMissed
	case p.Backlog == settle.Growing:
		p.Tightest = results.TrialBacklog
		return results.TrialBacklog
	case p.Met:
		return results.TrialMet
	}
	return results.TrialUndecided
}

// turnedAway reports whether most of the requests that were no good were refused by a rate limit.
func turnedAway(l *results.Level) bool {
	bad := float64(l.Requests.Sent - l.Requests.Cancelled - l.Requests.Abandoned)
	if l.Goodput != nil {
		bad -= *l.Goodput * l.Duration
	}
	refused := float64(l.Failures(client.KindRateLimited))
	return refused > 0 && 2*refused >= bad
}
