package charts

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Level look inside one level.
type Level struct {
	Load        string   `json:"load"`
	Percentiles []*Chart `json:"percentiles"`
	Timeline    []*Chart `json:"timeline"`
	Waterfalls  []*Chart `json:"waterfalls"`
}

// charter makes the charts of one level.
type charter struct {
	*results.Level
	run    *results.Run
	sketch *sketch.Level
	// index is the run's place on the page, and coarse divides the number of points.
	index, coarse int
}

func (c charter) charts() (Level, error) {
	var gaps stats.Histogram
	if c.Gaps != nil {
		if err := gaps.UnmarshalJSON(c.Gaps); err != nil {
			return Level{}, fmt.Errorf("the gaps of %s: %w", c.Load, err)
		}
	}
	return Level{c.Load.String(), c.percentiles(&gaps), c.timeline(), c.waterfalls()}, nil
}

func (c charter) percentiles(gaps *stats.Histogram) (charts []*Chart) {
	add := func(name, note, unit string, d sketch.Percentiles, value func(stats.Time) *float64, rules []rule) {
		s := &series{Run: c.index, Style: "line"}
		for _, p := range sketch.Curve(d) {
			s.add(rounded(p.Nines), value(p.Value), "")
		}
		charts = append(charts, &Chart{
			Title: name + " by percentile", Note: note,
			X: Axis{Name: "Percentile", Unit: "nines"}, Y: Axis{Name: name, Unit: unit},
			Series: []*series{s}, Rules: rules,
		})
	}
	inMs := func(t stats.Time) *float64 { return new(t.Ms()) }
	speed := func(itl stats.Time) *float64 {
		if itl == 0 {
			return nil
		}
		return rounded(1 / itl.Seconds())
	}
	for _, m := range latencies {
		if m.metric != slo.TTFA || c.TTFA != nil {
			add(m.name, m.about, "ms", m.of(c.sketch), inMs, sloRules(c.run, m.metric))
		}
	}
	// An SLO on gaps limits each request's longest one, so it has no line here.
	add("Gap", "Every pause between two chunks: the stalls that ITL averages away.", "ms", gaps, inMs, nil)
	var speeds []rule
	for _, o := range objectives(c.run, slo.TPS) {
		speeds = append(speeds, rule{sloRule(o).Label, *speed(o.Limit)})
	}
	add("Decode speed", "One user's stream, 1000 / ITL. The tail is the slow end.",
		"tokens/s", &c.sketch.ITL, speed, speeds)
	if c.Load.Mode == results.Open {
		add("Send lag", "How late this client sent each request.", "ms", &c.sketch.SendLag, inMs, nil)
	}
	return worthShowing(charts...)
}

func (c charter) timeline() []*Chart {
	line := func(name, style string) *series { return &series{Name: name, Run: c.index, Style: style} }
	over := func(title, note string, y Axis, lines ...*series) *Chart {
		return &Chart{
			Title: title, Note: note, X: Axis{Name: "Time since the level began", Unit: "s"}, Y: y, Series: lines,
		}
	}
	middle := func(s sketch.Span) *float64 { return rounded((s.From + s.To).Seconds() / 2) }
	arrivals, errs, flight, tokens := line("", "line"), line("", "line"), line("", "line"), line("", "line")
	mean, worst, bad := line("mean", "line"), line("slowest", "dots"), line("", "line")

	// A count needs several requests in each span, or it shows only noise.
	const most = 128
	requests := c.Requests.Sent + c.Requests.Unsent
	for _, s := range c.sketch.Spans(min(max(requests/8, 12), most/c.coarse)) {
		for _, edge := range []stats.Time{s.From, s.To} {
			arrivals.add(rounded(edge.Seconds()), rounded(s.Arrivals), "")
			if c.Requests.Failed+c.Requests.Unsent > 0 {
				errs.add(rounded(edge.Seconds()), rounded(s.Errors), "")
			}
			if s.Bad != nil && c.Quality != nil && c.Quality.Bad > 0 {
				bad.add(rounded(edge.Seconds()), rounded(100**s.Bad), "")
			}
		}
		if s.MeanTTFT != nil {
			mean.add(middle(s), rounded(*s.MeanTTFT), "")
		}
	}
	for _, s := range c.sketch.Spans(min(max(requests/4, 32), most/c.coarse)) {
		flight.add(middle(s), rounded(s.InFlight), "")
		if c.Tokens.Output > 0 {
			tokens.add(middle(s), rounded(s.Tokens), "")
		}
	}
	for _, s := range c.sketch.Spans(4 * most / c.coarse) {
		if s.Worst != nil {
			worst.add(rounded(s.Worst.Due.Seconds()), new(s.Worst.TTFT.Ms()), "")
		}
	}
	waiting, running := line("waiting", "line"), line("running", "dashed")
	for samples := range slices.Chunk(c.Samples, len(c.Samples)*c.coarse/(2*most)+1) {
		s := slices.MaxFunc(samples, func(a, b results.Sample) int {
			return cmp.Or(cmp.Compare(a.Waiting, b.Waiting), cmp.Compare(a.Running, b.Running))
		})
		waiting.add(rounded(max(0, s.At-c.Start).Seconds()), &s.Waiting, "")
		running.add(rounded(max(0, s.At-c.Start).Seconds()), &s.Running, "")
	}
	if len(c.Samples) < 2 {
		waiting.X, running.X = nil, nil
	}
	ttft := over("TTFT over time", "By when requests were due. Each dot is the slowest of its moment.",
		Axis{Name: "TTFT", Unit: "ms"}, mean, worst)
	ttft.Rules = sloRules(c.run, slo.TTFT)
	return worthShowing(
		over("Arrivals", "Requests that fell due.", Axis{Name: "Arrivals", Unit: "requests/s"}, arrivals),
		over("Requests in flight", "Sent and not yet ended; the mean of each moment.",
			Axis{Name: "In flight", Unit: "requests"}, flight),
		ttft,
		over("Output tokens", "Each reply's tokens, spread from its first to its last. Failures are left out.",
			Axis{Name: "Output", Unit: "tokens/s"}, tokens),
		over("Errors", "Requests that failed or were never sent, by when they ended.",
			Axis{Name: "Errors", Unit: "requests/s"}, errs),
		over("Bad replies over time", badNote+" By when they were due.", badAxis, bad),
		over("The server's queue", "From the server's own metrics.",
			Axis{Name: "Queue", Unit: "requests", Whole: true}, waiting, running))
}

func (c charter) waterfalls() []*Chart {
	waterfall := func(title, note, x string, requests []sketch.Request, aligned bool) *Chart {
		w := &Chart{Title: title, Note: note, X: Axis{Name: x, Unit: "ms"}, Y: Axis{Name: "Request"}}
		for _, r := range requests {
			if aligned {
				r.Due = 0
			}
			w.Bars = append(w.Bars, requestBar{
				r.Seq, *rounded(r.Due.Ms()), *rounded(r.Wait.Ms()), *rounded(r.Decode.Ms()), r.Outcome,
			})
		}
		return w
	}
	first, all := c.sketch.First(sketch.MostFirst/c.coarse), c.Requests.Sent+c.Requests.Unsent
	if len(first) >= all {
		return worthShowing(waterfall("Every request", "In the order in which they fell due.",
			"Time since the level began", first, false))
	}
	return worthShowing(
		waterfall("The first requests", fmt.Sprintf("The first %d of %s to fall due.", len(first), human.Count(all)),
			"Time since the level began", first, false),
		waterfall("The slowest requests", "Those of the whole level that took longest or waited longest.",
			"Time since it was due", c.sketch.Slowest(sketch.MostSlowest/c.coarse), true))
}
