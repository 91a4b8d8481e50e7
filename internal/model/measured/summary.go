package measured

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file makes a level of what another load tester says of it.

const (
	mostUsers = 20_000
	// mostFigure and mostRate are beyond any server, so a file that has more is damaged.
	mostFigure, mostRate = 1e9, 1e6
	// leastITL is in ms. Tokens that seem to come faster came all at once.
	leastITL = 0.05
	// fewCancelled is the share of requests whose loss does not show in the throughput.
	fewCancelled = 0.05
	// leastBusy is the share of a closed loop's users that are in flight on average, even in one burst.
	leastBusy = 0.1
)

// level returns an error if it cannot be fitted. Its failures are counted all the same.
func (t *tool) level(o object, requests []object) (l Level, err error) {
	l = Level{ClockStartsAtSend: t.clockStartsAtSend, StartTogether: t.startTogether && !o.has(t.staggered)}
	records, conversations := t.requests.read(o, requests)
	succeeded, cancelled := o.count(t.succeeded), o.count(t.cancelled)
	l.Failed = max(o.count(t.failed), o.count(t.sent)-succeeded)
	switch listed := countOf(records, stats.OK); {
	case len(o) == 0: // the requests are all that there is
		succeeded, l.Failed = listed, countOf(records, stats.Failed)
	case listed < succeeded: // a sample, which lacks the requests that its own ran beside
		records = nil
	}
	l.Limit.Requests = succeeded
	switch {
	case o.has(t.several):
		return l, errors.New("it went to several servers or models, and a fit is of one; measure one by itself")
	case succeeded == 0:
		return l, errors.New("none of its requests succeeded; leave it out, or mend the cause and measure again")
	}

	l.Figures = t.figures(o)
	if records != nil {
		l.takeRequests(records)
	} else {
		l.Prompt, l.Output = t.length(o, t.prompt, succeeded), t.length(o, t.output, succeeded)
	}
	if l.Prompt.Mean() == 0 || l.Output.Mean() == 0 {
		return l, errors.New("it counts no prompt or no output tokens; fit a model that generates text")
	}
	l.dropUnstreamed()
	if !slices.ContainsFunc(results.Latencies, func(f results.Figure) bool { return l.Figures[f] > 0 }) {
		return l, errors.New("it has no latencies; measure again, and save TTFT and TPOT")
	}
	if float64(cancelled) > fewCancelled*float64(succeeded) {
		maps.DeleteFunc(l.Figures, func(f results.Figure, _ float64) bool { return f.IsThroughput() })
	}

	steady := t.load(&l, o, succeeded+l.Failed+cancelled) && !o.has(t.unsteady) && !conversations && l.keptUsersBusy()
	if isTimed(records) {
		l.Records = records
	} else if steady && records != nil && l.Load.Mode == results.Closed {
		l.Records = inTurn(records, *l.Load.Concurrency)
	}
	switch {
	case l.Records != nil && !steady:
		l.Load = loadOf(l.Records)
	case !steady:
		return l, errors.New("its load is not one rate or number of users, and it lacks its requests' times; " +
			"save those too, or measure a steady load")
	case l.Records == nil && cancelled > succeeded:
		return l, errors.New("most of its requests were cut off, so its figures are of the quick ones; " +
			"measure for longer")
	case l.Load.Mode == results.Closed:
		l.Limit.Requests += cancelled
	}
	return l, nil
}

func (t *tool) figures(o object) results.Figures {
	figures := results.Figures{
		results.RequestRate: o.get(t.requestRate).Float(),
		results.TokenRate:   o.get(t.tokenRate).Float(),
	}
	for _, f := range results.Latencies {
		figures[f] = o.time(t.figure(f)).Ms()
	}
	// The tools write 0 for what they could not measure.
	maps.DeleteFunc(figures, func(_ results.Figure, value float64) bool { return !(value > 0 && value < mostFigure) })
	return figures
}

// dropUnstreamed leaves only E2E of replies that came in one piece, which some tools time as if they were streams.
func (l *Level) dropUnstreamed() {
	f, tokens := l.Figures, l.Output.Mean()
	itl, known := f[results.ITLP50]
	if !known && f[results.E2EP50] > 0 && tokens > 1 {
		itl, known = (f[results.E2EP50]-f[results.TTFTP50])/(tokens-1), true
	}
	if known && itl < leastITL {
		maps.DeleteFunc(f, func(f results.Figure, _ float64) bool {
			return f.Metric() == slo.TTFT || f.Metric() == slo.ITL
		})
	}
}

// lacksSpread reports whether the level's replies differed in length, by how much the file does not say.
func (t *tool) lacksSpread(o object, l *Level) bool {
	return l.Sizes == nil && !o.has(t.uniform) && o.count(t.output.total)%o.count(t.succeeded) != 0
}

// dropTailsOfE2E removes its percentiles, and reports whether there were any.
func (l *Level) dropTailsOfE2E() bool {
	before := len(l.Figures)
	maps.DeleteFunc(l.Figures, func(f results.Figure, _ float64) bool {
		return f.Metric() == slo.E2E && f != results.E2EMean
	})
	return len(l.Figures) < before
}

// load sets the level's, and reports whether the file told it.
func (t *tool) load(l *Level, o object, sent int) bool {
	pattern, rate, users := o.get(t.pattern).String(), o.get(t.rate).Float(), min(o.count(t.users), sent)
	l.Arrivals = arrivalsOf(cmp.Or(o.get(t.shape).Float(), 1))
	switch pattern {
	case "constant":
		l.Arrivals = arrivalsOf(math.Inf(1))
	case "synchronous":
		users = 1
	}
	if rate > 0 && rate < mostRate {
		l.Load = results.Load{Mode: results.Open, Rate: &rate, Arrivals: l.Arrivals.String()}
		if users > 0 && users < sent {
			l.Load.Concurrency = &users
		}
		return true
	}
	if users == 0 && t.unlimited && rate > 0 {
		users = sent
	}
	l.Load = results.Load{Mode: results.Closed, Concurrency: &users}
	return users > 0 && users <= mostUsers
}

// keptUsersBusy holds a closed loop against Little's law. vLLM saves a trace's replay as a burst, which it was not.
func (l *Level) keptUsersBusy() bool {
	f := l.Figures
	e2e := cmp.Or(f[results.E2EMean], f[results.TTFTMean]+f[results.ITLMean]*(l.Output.Mean()-1))
	inFlight := f[results.RequestRate] * e2e / 1000
	return l.Load.Mode == results.Open || inFlight == 0 || inFlight >= leastBusy*float64(*l.Load.Concurrency)
}

// arrivalsOf takes the shape of gamma-distributed gaps, which vLLM calls burstiness, though more is smoother.
func arrivalsOf(shape float64) scenario.Arrivals {
	const leastVariation, mostVariation = 0.01, 10
	variation := min(1/math.Sqrt(shape), mostVariation)
	text := fmt.Sprintf("gamma:%.3g", variation)
	switch {
	case variation < leastVariation:
		text = "even"
	case variation == 1 || math.IsNaN(variation):
		text = "poisson"
	}
	arrivals, _ := scenario.ParseArrivals(text)
	return arrivals
}

// length goes by the tokens that were counted, since a server may make fewer than it was asked for.
func (t *tool) length(o object, at lengthKeys, succeeded int) workload.Length {
	mean := cmp.Or(o.get(at.mean).Float(), o.get(at.total).Float()/float64(succeeded))
	if shortest := o.get(t.shortest); o.has(t.uniform) && shortest.Exists() && mean >= 1 {
		least := max(1, math.Round(2*mean*shortest.Float()/(1+shortest.Float())))
		length, _ := workload.ParseLength(fmt.Sprintf("%.0f..%.0f", least, max(least, 2*mean-least)))
		return length
	}
	return lengthOf(mean, o.get(at.deviation).Float(), o.get(at.most).Float())
}

// lengthOf has a mean of 0 if the figures are those of no length.
func lengthOf(mean, deviation, most float64) workload.Length {
	text := fmt.Sprintf("%.0f~%.0f", mean, deviation)
	// A normal length as wide as that would lose its tails, which are cut off at 1 and at twice the mean.
	if deviation > max(1, mean/2) && most > mean+1 {
		text = fmt.Sprintf("lognormal:%s..%.0f", text, most)
	}
	if length, err := workload.ParseLength(text); err == nil {
		return length
	}
	return workload.Length{}
}
