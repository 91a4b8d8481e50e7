package tally

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/bins"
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
	itl, ttft, prompt bins.Series
	whole             bins.Series // the E2E of replies that came in one piece
	// fullFrom is when the last user of a staggered start joined, for all that the records tell.
	fullFrom stats.Time
}

func (c *driftCounter) add(r *stats.Record) {
	c.lastDue = max(c.lastDue, r.Due)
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
	if e2e, ok := r.E2E(); ok && r.NoStream && e2e > 0 {
		c.whole.Add(offset, math.Log(e2e.Ms()))
	}
	if r.PromptTokens != nil {
		c.prompt.Add(offset, math.Log(float64(max(1, *r.PromptTokens))))
	}
}

const driftBatches = 12

// result leaves out the ramp-up and the drain, in which a request has less company. e2e is a typical one, in milliseconds.
func (c *driftCounter) result(open bool, e2e float64) *Drift {
	edge := time.Duration(e2e * float64(time.Millisecond))
	from := time.Duration(max(0, c.fullFrom-c.start)) + edge
	to := time.Duration(c.lastDue-c.start) - edge
	const shortest = 3 * time.Second // any less shows a hiccup, not a trend
	if to-from < shortest {
		return nil
	}
	// A file may be sorted by length, and then it is the load that changes.
	if prompts := c.prompt.Parts(driftBatches, from, to); prompts != nil {
		if early, late := quarters(prompts); math.Abs(late-early) > 0.2 {
			return nil
		}
	}
	if open { // its queue, and so its TTFT, wanders by itself, and its batch does too
		return trendOf("ITL", c.itl.Parts(driftBatches, from, to), 8)
	}
	return cmp.Or(
		trendOf("ITL", c.itl.Parts(driftBatches, from, to), 5),
		trendOf("TTFT", c.ttft.Parts(driftBatches, from, to), 8),
		trendOf("E2E", c.whole.Parts(driftBatches, from, to), 8))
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
	d := &Drift{metric, math.Exp(early), math.Exp(late)}
	const leastRatio, leastMs = 0.03, 0.3
	if math.Abs(late-early) < max(leastRatio, standardErrors*noise) || math.Abs(d.Late-d.Early) < leastMs {
		return nil
	}
	return d
}
