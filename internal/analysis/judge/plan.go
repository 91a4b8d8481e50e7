package judge

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file judges the windows of a plan, and words its answer.

// InWindow judges one objective in a window of a day, as in a stage, or else in the whole day, as in a level.
// tooFew says that it would not have passed, but has too few requests to tell.
func InWindow(r slo.Result, w results.Window, asStage, isAssumed bool) (_ Finding, tooFew bool) {
	c := Check{Result: r, IsAssumed: isAssumed, objective: objectiveOf(r.Objective)}
	if asStage {
		c.Stage = w.String()
	}
	c.decide(&results.Level{Load: results.Load{Stages: []results.Stage{}}})
	return c.Finding, c.tooFew
}

// Plan gives the answer of a plan.
func Plan(p *results.Plan) *results.Answer {
	var a *results.Answer
	switch fixed := p.Fixed; {
	case p.Unjudged != "":
		a = Finding{results.Undecided, "no fleet can be planned: " + p.Unjudged}.answer()
		a.Add("Next", "limit a latency that the fit has and the requests show, or give the day more requests")
	case fixed.Replicas == nil:
		a = newAnswer(results.Missed, predictedFail, fmt.Sprintf("no number of replicas meets %s %s, %s",
			fixed.Worst.Objective, during(fixed.Worst.Window), behind(fixed.Router)))
		a.Add("Why", "even with a replica for each request, "+missedBy(fixed.Worst))
		a.Add("Next", cmp.Or(betterRouter(p), "loosen the SLO, shorten the requests, or fit a faster server"))
	default:
		a = newAnswer(results.Passed, "PREDICTED", fmt.Sprintf("%s%s meet%s every SLO all day, %s",
			human.Counted(*fixed.Replicas, "replica"), likely(fixed.Range), human.When(*fixed.Replicas == 1, "s"),
			behind(fixed.Router)))
		a.Add("One lost", fmt.Sprintf("run %d, and the SLOs still hold without one of them", fixed.IfOneLost))
		a.Add("Limit", oneFewer(p))
		a.Add("Why", unlikeDividing(*fixed.Replicas, p.Divided, fixed.Router, p.Load.Trace != nil))
		a.Add("Router", betterRouter(p))
		a.Add("Autoscaler", autoscaler(p))
		a.Add("Sure?", planCertainty(p))
	}
	addDoubts(a, p.Warnings)
	return a
}

func behind(router string) string { return "behind a router that " + results.RouterRules[router] }

func likely(r [2]int) string { return human.When(r[0] != r[1], " (likely %d to %d)", r[0], r[1]) }

func during(w results.Window) string {
	if w.Stage != "" {
		return fmt.Sprintf("in the stage %q", w.Stage)
	}
	return "from " + strings.Replace(w.String(), "..", " to ", 1)
}

func missedBy(a results.Attained) string {
	if a.Backlog || a.Attainment == nil {
		return "the replicas can hardly keep up"
	}
	return human.Percent(1-*a.Attainment) + " of the requests miss " + a.Objective
}

func oneFewer(p *results.Plan) string {
	for _, a := range p.Attainment {
		if a.Replicas == *p.Fixed.Replicas-1 && !a.Met {
			return fmt.Sprintf("with %d, %s %s", a.Replicas, missedBy(a), during(a.Window))
		}
	}
	return ""
}

// unlikeDividing says why a fleet is far from the load divided by one replica's capacity; empty if it is not.
func unlikeDividing(replicas int, d *results.Divided, router string, isTrace bool) string {
	const far, lostCache = 1.2, 0.1
	if d == nil {
		return ""
	}
	n, divided := float64(replicas), math.Ceil(d.Replicas)
	text := fmt.Sprintf("dividing the load by one replica's capacity gives %.0f, but ", divided)
	cache := fmt.Sprintf("%.0f%% of the prompts' tokens are cached, against %.0f%% on one replica alone",
		100*d.CachedInFleet, 100*d.CachedAlone)
	switch {
	case n > far*divided && d.CachedAlone-d.CachedInFleet > lostCache:
		return text + "this router sends requests to replicas that lack their history: " + cache +
			human.When(router != results.ByPrefix && router != results.BySession, "; try --router session or prefix")
	case n > far*divided && (router == results.RoundRobin || router == results.BySession):
		return text + "this router does not look at the load, so some replicas get more than their share"
	case n > far*divided && isTrace:
		return text + "that capacity meets the SLOs over the trace as a whole, and this fleet in its worst window too"
	case n > far*divided:
		return text + "the simulated fleet needs more, and shows no one cause; measure it before you rely on either"
	case n*far >= divided:
		return ""
	case d.CachedInFleet-d.CachedAlone > lostCache:
		return text + "the replicas' caches together hold more: " + cache
	case d.Brief:
		return text + "the peak is so brief that a short queue takes it up"
	}
	return text + "a router spreads the bursts that a lone replica must keep room for"
}

// betterRouter names the one that needs the fewest replicas, if that is clearly fewer.
func betterRouter(p *results.Plan) string {
	best := p.Fixed
	for i, c := range p.Routers {
		if c.Replicas != nil && (best.Replicas == nil || *c.Replicas < *best.Replicas) {
			best = &p.Routers[i]
		}
	}
	const clearly = 0.95
	if best == p.Fixed || p.Fixed.Replicas != nil && float64(*best.Replicas) > clearly*float64(*p.Fixed.Replicas) {
		return ""
	}
	return fmt.Sprintf("one that %s needs only %d; plan for it with --router %s",
		results.RouterRules[best.Router], *best.Replicas, best.Router)
}

func autoscaler(p *results.Plan) string {
	c, start := p.Autoscaled, human.Duration(time.Duration(p.StartTime))
	switch {
	case c == nil:
		return ""
	case c.SpareOnly:
		where := "rise"
		if c.TooLate != nil {
			where += " " + during(*c.TooLate)
		}
		return fmt.Sprintf("only spare replicas can meet the %s, since new ones come too late with a "+
			"--start-time of %s; keep the fixed fleet, or add replicas ahead of time", where, start)
	case c.MinReplicas == *p.Fixed.Replicas:
		return "it would save little, since the replicas that are needed change little"
	}
	return fmt.Sprintf("%d to %d replicas, with a target of %s in flight for each, hold too, and cost %.0f%% less",
		c.MinReplicas, c.MaxReplicas, human.Number(c.Target), 100*(1 - *c.ReplicaHours / *p.Fixed.ReplicaHours))
}

func planCertainty(p *results.Plan) string {
	switch {
	case p.Marginal:
		return "no: if the server is a little slower than its model, no number of replicas holds"
	case results.HasWarning(p.Warnings, results.WarningExtrapolated):
		return "no: this load goes beyond what the fit saw"
	}
	return "it comes from a model that passed its check, and no request was sent"
}

// sampled says what part of a predicted load was simulated; empty if all was.
func sampled(l *results.Level) string {
	s := l.Sampled
	if s == nil {
		return ""
	}
	part := "the long stages were shortened"
	if s.Busiest != nil {
		part = "only the busiest stretch was played, " + during(results.Window{Stretch: *s.Busiest})
	} else if l.Load.Rate != nil {
		part = "it was shortened"
	}
	return fmt.Sprintf("the whole load has about %s, so %s; the counts are of those %s",
		human.Counted(s.Requests, "request"), part, human.Count(l.Requests.Sent))
}
