package charts

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file has the charts of a level over time.

// briefSpans are the points of a mean over a brief level. A longer one gets a point for each second.
const briefSpans = 128

func (c charter) timeline() []*Chart {
	// A rate or a mean needs several requests in each span, or it shows only noise.
	requests := c.Requests.Sent + c.Requests.Unsent
	most := min(max(briefSpans/c.coarse, int(c.sketch.Length().Seconds())), c.mostSpans)
	counted := c.sketch.Spans(min(max(requests/8, 12), most))
	spread := c.sketch.Spans(min(max(requests/4, 32), most))
	finest := c.sketch.Spans(c.mostSpans)

	latency := func(metric slo.Metric, name, when string, of func(sketch.Span) sketch.Latency) *Chart {
		mean := c.line("mean", "line", counted, func(s sketch.Span) (float64, bool) {
			return shortened(of(s).Sum.Ms() / float64(of(s).Count)), of(s).Count > 0
		})
		worst := c.line("slowest", "dots", finest, func(s sketch.Span) (float64, bool) {
			return of(s).Worst.Ms(), of(s).Count > 0
		})
		chart := c.overTime(name+" over time", when+" Each dot is the slowest of its moment.",
			Axis{Name: name, Unit: "ms"}, mean, worst)
		chart.Rules = sloRules(c.run, metric)
		return chart
	}
	const whenDue = "By when requests were due."
	first := slo.TTFT
	if c.OnlySpeech() {
		first = slo.FirstAudio
	}
	charts := []*Chart{
		latency(first, c.FirstOutput(), whenDue, func(s sketch.Span) sketch.Latency { return s.TTFT }),
		latency(slo.ITL, "ITL", "By the middle of each reply.", func(s sketch.Span) sketch.Latency { return s.ITL }),
	}
	if c.TTFT.Count == 0 || objectives(c.run, slo.E2E) != nil {
		charts = append(charts, latency(slo.E2E, "E2E", whenDue, func(s sketch.Span) sketch.Latency { return s.E2E }))
	}

	arrivals := c.line("", "line", counted, func(s sketch.Span) (float64, bool) { return shortened(s.Arrivals), true })
	flight := c.line("", "line", spread, func(s sketch.Span) (float64, bool) { return shortened(s.InFlight), true })
	tokens := c.line("", "line", spread, func(s sketch.Span) (float64, bool) {
		return shortened(s.Tokens), c.Tokens.Output > 0
	})
	errs := c.line("", "line", counted, func(s sketch.Span) (float64, bool) {
		return shortened(s.Errors), c.Requests.Failed+c.Requests.Unsent > 0
	})
	bad := c.line("", "line", counted, func(s sketch.Span) (float64, bool) {
		return shortened(100 * *cmp.Or(s.Bad, new(0.0))), s.Bad != nil && c.Quality != nil && c.Quality.Bad > 0
	})
	return worthShowing(append(charts,
		c.overTime("Arrivals", "Requests that fell due.", Axis{Name: "Arrivals", Unit: "requests/s"}, arrivals),
		c.overTime("Requests in flight", "Sent and not yet ended; the mean of each moment.",
			Axis{Name: "In flight", Unit: "requests"}, flight),
		c.overTime("Output tokens", "Each reply's tokens, spread from its first to its last. Failures are left out.",
			Axis{Name: "Output", Unit: "tokens/s"}, tokens),
		c.overTime("Errors", "Requests that failed or were never sent, by when they ended.",
			Axis{Name: "Errors", Unit: "requests/s"}, errs),
		c.overTime("Bad replies over time", badNote+" By when they were due.", badAxis, bad),
		c.serversQueue(), c.kvCache())...)
}

// shortened keeps a digit more than a tip shows, since a long run has tens of thousands of points.
func shortened(v float64) float64 { return human.Round(v, 4) }

// line has a point in the middle of each span that has a value.
func (c charter) line(name, style string, spans []sketch.Span, of func(sketch.Span) (float64, bool)) *series {
	s := &series{Name: name, Run: c.index, Style: style}
	if len(spans) > 0 {
		s.Every = spans[0].To.Seconds()
	}
	for _, span := range spans {
		if value, ok := of(span); ok {
			s.X, s.Y = append(s.X, span.From.Seconds()+s.Every/2), append(s.Y, value)
		}
	}
	return s
}

func (c charter) overTime(title, note string, y Axis, lines ...*series) *Chart {
	x := Axis{Name: "Time since the level began", Unit: Time, Most: c.sketch.Length().Seconds()}
	if m := &c.run.Method; !m.Predicted {
		start := m.Clock(c.Start)
		hour, minute, second := start.Clock()
		x.Clock = &clock{float64(3600*hour+60*minute+second) + float64(start.Nanosecond())/1e9, m.Zone().String()}
	}
	return &Chart{Title: title, Note: note, X: x, Y: y, Series: lines}
}

// gauge follows one of the server's own metrics. Of readings that are too many to draw, it keeps the peaks.
func (c charter) gauge(name, style string, of func(results.Sample) *float64) *series {
	s := &series{Name: name, Run: c.index, Style: style}
	known := slices.DeleteFunc(slices.Clone(c.Samples), func(s results.Sample) bool { return of(s) == nil })
	if len(known) < 2 {
		return s
	}
	for samples := range slices.Chunk(known, len(known)/max(1, c.mostSpans/2)+1) {
		peak := slices.MaxFunc(samples, func(a, b results.Sample) int { return cmp.Compare(*of(a), *of(b)) })
		s.add(rounded(max(0, peak.At-c.Start).Seconds()), of(peak), "")
	}
	return s
}

func (c charter) serversQueue() *Chart {
	return c.overTime("The server's queue", "From the server's own metrics.",
		Axis{Name: "Queue", Unit: "requests", Whole: true},
		c.gauge("waiting", "line", func(s results.Sample) *float64 { return new(max(s.Waiting, s.PeakWaiting)) }),
		c.gauge("running", "dashed", func(s results.Sample) *float64 { return new(max(s.Running, s.PeakRunning)) }))
}

func (c charter) kvCache() *Chart {
	used := c.gauge("", "line", func(s results.Sample) *float64 { return s.KVUsage })
	for i, share := range used.Y {
		used.Y[i] = shortened(100 * share)
	}
	return c.overTime("KV cache", "The share that was in use, from the server's own metrics.",
		Axis{Name: "In use", Unit: "%", Most: 100}, used)
}

func (c charter) marks() []Mark {
	marks := stageMarks(c.Load.Stages)
	if c.Sampled != nil { // its stages were shortened, so only their requests tell when they were
		end := c.sketch.Length().Seconds()
		for i := range slices.Backward(marks) {
			marks[i].From, marks[i].To = end, end
			if start, seen := c.sketch.StageStarts[i+1]; seen {
				marks[i].From, end = start.Seconds(), start.Seconds()
			}
		}
	}
	for _, i := range c.Incidents {
		marks = append(marks, Mark{
			Style: IncidentMark, Label: string(i.Kind) + " for " + human.Ms(i.Length().Ms()),
			From: *rounded((i.From - c.Start).Seconds()), To: *rounded((i.To - c.Start).Seconds()),
		})
	}
	return marks
}

func stageMarks(stages []results.Stage) (marks []Mark) {
	var from stats.Time
	for _, s := range stages {
		marks = append(marks, Mark{StageMark, human.Line(s.Name), from.Seconds(), (from + s.Duration).Seconds()})
		from += s.Duration
	}
	return marks
}
