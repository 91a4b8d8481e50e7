package tally

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/base/bins"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Drift is a change in the server's speed within a level.
type Drift struct {
	Metric string
	// Early and Late are its typical milliseconds in the first and the last quarter.
	Early, Late float64
}

// LogRatio is positive if the server slowed.
func (d *Drift) LogRatio() float64 {
	if d == nil {
		return 0
	}
	return math.Log(d.Late / d.Early)
}

// driftCounter follows logarithms, so that a few slow requests do not move a mean far.
type driftCounter struct {
	start, lastDue    stats.Time
	clientPause       stats.Time // the longest
	itl, ttft, prompt bins.Series
	whole             bins.Series // the E2E of replies that came in one piece
}

func (c *driftCounter) add(r *stats.Record) {
	c.lastDue = max(c.lastDue, r.Due)
	c.clientPause = max(c.clientPause, r.ClientPause)
	if r.Outcome != stats.OK {
		return
	}
	offset := time.Duration(r.Due - c.start)
	if itl, ok := r.ITL(); ok && itl > 0 {
		c.itl.Add(offset, math.Log(itl.Ms()))
	}
	if ttft, ok := r.TTFT(); ok && ttft > 0 {
		c.ttft.Add(offset, math.Log(ttft.Ms()))
	}
	e2e, ok := r.E2E()
	if ok && (r.NoStream || r.Audio != "") && e2e > 0 {
		c.whole.Add(offset, math.Log(e2e.Ms()))
	}
	if r.PromptTokens != nil {
		c.prompt.Add(offset, math.Log(float64(max(1, *r.PromptTokens))))
	}
}

const (
	driftBatches, fewestBatches = 12, 4
	// A change must exceed so many standard errors. A figure that wanders by itself needs more, since its
	// batches are not independent. The studies of package diagnose count the false alarms.
	steadyErrors, wanderingErrors = 5, 8
	// promptsChanged is a log ratio of lengths, about a fifth, which is enough to change a latency.
	promptsChanged = 0.2
)

// result leaves out the ramp-up and the drain, in which a request has less company.
// e2e is a typical one, in milliseconds.
func (c *driftCounter) result(l *results.Level, e2e float64) *Drift {
	edge := time.Duration(e2e * float64(time.Millisecond))
	if l.PeakInFlight == 1 {
		edge = 0 // each had the server to itself
	}
	from := time.Duration(l.Stagger) + edge
	to := time.Duration(c.lastDue-c.start) - edge
	const shortest = 3 * time.Second // any less shows a hiccup, not a trend
	if to-from < shortest {
		return nil
	}
	if c.promptChange(from, to) > promptsChanged {
		return nil
	}
	if l.Load.Mode == results.Open { // its queue, and so its TTFT, wanders by itself, and its batch does too
		// A client that stood still sends all that is overdue at once. If it did so for half a batch, that burst
		// can slow a whole quarter, and the load was not constant.
		if time.Duration(c.clientPause) > (to-from)/driftBatches/2 {
			return nil
		}
		return trendOf("ITL", c.itl.Parts(driftBatches, from, to), wanderingErrors)
	}
	if c.itl.Parts(driftBatches, from, to) == nil {
		for n := driftBatches - 1; n >= fewestBatches; n-- {
			batches := c.itl.Parts(n, from, to)
			if batches != nil {
				return straightTrend("ITL", batches)
			}
		}
	}
	return cmp.Or(
		trendOf("ITL", c.itl.Parts(driftBatches, from, to), steadyErrors),
		trendOf("TTFT", c.ttft.Parts(driftBatches, from, to), wanderingErrors),
		trendOf("E2E", c.whole.Parts(driftBatches, from, to), wanderingErrors))
}

// promptChange is a log ratio of lengths. A file may be sorted by length, and then it is the load that changes.
func (c *driftCounter) promptChange(from, to time.Duration) float64 {
	prompts := c.prompt.Parts(driftBatches, from, to)
	if prompts == nil {
		return 0
	}
	early, late := quarters(prompts)
	return math.Abs(late - early)
}

// trend looks at the longest time in which a level's load was constant, after a ramp-up of so many seconds.
// It is nil unless a latency changed gradually. Of several, it gives the one that changed most.
func (c *driftCounter) trend(l *results.Level, rampUp float64) (trend *results.Trend) {
	const shortest = 10 * time.Minute // any less says nothing about an hour
	const leastChange = 0.05          // as a log ratio
	from, to := time.Duration(l.Stagger), time.Duration(c.lastDue-c.start)
	if l.Load.Stages != nil {
		var end time.Duration
		from, end = longestConstant(l.Load.Stages)
		to = min(to, end)
	}
	if to-from < shortest {
		return nil
	}
	from += time.Duration(rampUp * float64(time.Second))
	least := max(leastChange, 2*c.promptChange(from, to))
	for _, metric := range []struct {
		name   string
		series *bins.Series
	}{{"ITL", &c.itl}, {"TTFT", &c.ttft}, {"E2E", &c.whole}} {
		batches := metric.series.Parts(driftBatches, from, to)
		d := trendOf(metric.name, batches, wanderingErrors)
		if change := math.Abs(d.LogRatio()); change > least && isGradual(batches) {
			const betweenQuarters = 0.75 // of the whole time, from the middle of the first to that of the last
			perHour := (d.Late - d.Early) / (betweenQuarters * (to - from).Hours())
			least, trend = change, &results.Trend{Metric: d.Metric, Early: d.Early, Late: d.Late, PerHour: perHour}
		}
	}
	return trend
}

// longestConstant gives the ends of the longest stage that is no ramp, from the level's start.
func longestConstant(stages []results.Stage) (from, to time.Duration) {
	var start time.Duration
	for _, stage := range stages {
		end := start + time.Duration(stage.Duration)
		if stage.Rate == stage.EndRate && end-start > to-from {
			from, to = start, end
		}
		start = end
	}
	return from, to
}

// isGradual reports whether the change came in every part of the time, and not as one step.
func isGradual(batches []bins.Part) bool {
	const leastShare = 0.1 // of the whole change, from each quarter to the next
	n := len(batches) / 4
	first, last := quarters(batches)
	before := first
	for quarter := range slices.Chunk(batches[n:], n) {
		own := medianOf(quarter, func(b bins.Part) float64 { return b.Mean })
		if (own-before)/(last-first) < leastShare {
			return false
		}
		before = own
	}
	return true
}

// quarters returns the median batch of the first and of the last quarter, so that one odd batch makes no trend.
func quarters(batches []bins.Part) (early, late float64) {
	n := len(batches) / 4
	mean := func(b bins.Part) float64 { return b.Mean }
	return medianOf(batches[:n], mean), medianOf(batches[len(batches)-n:], mean)
}

// trendOf sets the change from the first quarter to the last against the noise, which it must exceed by so many
// standard errors. The noise is taken from the median step between neighbouring batches, so that neither a
// slope nor one sudden change counts as noise (von Neumann's successive differences, made robust).
func trendOf(metric string, batches []bins.Part, standardErrors float64) *Drift {
	if batches == nil {
		return nil
	}
	var steps []float64
	var withinVariance float64 // of a batch's mean, if its requests were independent
	for i, b := range batches {
		withinVariance += b.Variance / b.Count / float64(len(batches))
		if i > 0 {
			steps = append(steps, math.Abs(b.Mean-batches[i-1].Mean))
		}
	}
	slices.Sort(steps)
	const medianStep = 0.954 // in standard deviations of a normal batch mean
	deviation := max(steps[len(steps)/2]/medianStep, math.Sqrt(withinVariance))
	noise := deviation * math.Sqrt(2/float64(len(batches)/4))

	early, late := quarters(batches)
	if math.Abs(late-early) < standardErrors*noise {
		return nil
	}
	return ifNoticeable(metric, early, late)
}

// straightTrend is for a level of a few long replies. Those are too few to tell a slope from noise by their
// steps, so it takes only a drift that is close to a straight line: the t-test of a least-squares slope.
func straightTrend(metric string, batches []bins.Part) *Drift {
	n := float64(len(batches))
	var places, means []float64
	for i, b := range batches {
		places, means = append(places, (float64(i)+0.5)/n), append(means, b.Mean)
	}
	start, slope := stat.LinearRegression(places, means, nil, false)
	explained := stat.RSquared(places, means, nil, start, slope)
	const risk = 0.001
	t := math.Sqrt(explained * (n - 2) / max(1-explained, 1e-12))
	if !(t > distuv.StudentsT{Sigma: 1, Nu: n - 2}.Quantile(1-risk)) {
		return nil
	}
	return ifNoticeable(metric, start+slope/8, start+slope*7/8)
}

func ifNoticeable(metric string, early, late float64) *Drift {
	d := &Drift{metric, math.Exp(early), math.Exp(late)}
	const leastRatio, leastMs = 0.03, 0.3
	if math.Abs(late-early) < leastRatio || math.Abs(d.Late-d.Early) < leastMs {
		return nil
	}
	return d
}
