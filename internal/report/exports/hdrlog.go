package exports

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/loadtest/loadtest/internal/base/histogram"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// mostIntervals bounds the memory that a long run needs. Its intervals grow beyond a second.
const mostIntervals = 600

type interval struct {
	from, to stats.Time
	tag      string
}

// HDRLog writes HdrHistogram's interval log, in nanoseconds, with a tag for each level and metric.
// A successful request counts in the interval in which it ended.
func HDRLog(w io.Writer, saved *store.Saved) error {
	seconds := 0.0
	for _, l := range saved.Levels {
		seconds += l.Duration
	}
	width := stats.Time(time.Second) * stats.Time(1+seconds/mostIntervals)
	histograms := map[interval]*hdr.PackedHistogram{}
	ends, tags := make([]stats.Time, len(saved.Levels)), make([][3]string, len(saved.Levels))
	for i := range tags {
		tags[i] = [3]string{hdrTag(i, "ttft"), hdrTag(i, "itl"), hdrTag(i, "e2e")}
	}
	err := saved.Records(func(r *stats.Record) {
		if r.Outcome != stats.OK {
			return
		}
		start := saved.Levels[r.Level].Start
		from := start + (r.End-start)/width*width
		ends[r.Level] = max(ends[r.Level], r.End)
		for i, metric := range []func() (stats.Time, bool){r.TTFT, r.ITL, r.E2E} {
			if t, ok := metric(); ok {
				key := interval{from, from + width, tags[r.Level][i]}
				if histograms[key] == nil {
					histograms[key] = histogram.NewSparse()
				}
				histogram.Record(histograms[key], int64(t))
			}
		}
	})
	if err != nil {
		return err
	}

	// The library writes these two times in whole seconds.
	base := saved.Method.StartedAt.Truncate(time.Second).UnixMilli()
	log := hdr.NewHistogramLogWriter(w)
	log.SetBaseTime(base)
	err = cmp.Or(log.OutputLogFormatVersion(), log.OutputStartTime(base), log.OutputBaseTime(base),
		log.OutputComment(" Values are nanoseconds."+
			human.When(saved.Method.Predicted, " They are predicted, not measured.")))
	for i, l := range saved.Levels {
		err = cmp.Or(err, log.OutputComment(fmt.Sprintf(" level%d is %s", i, human.Line(l.Load.String()))))
		// Gaps are saved only as a whole level's histogram.
		var gaps struct{ HDR string }
		if json.Unmarshal(l.Gaps, &gaps) == nil && gaps.HDR != "" {
			h, damage := hdr.DecodePacked([]byte(gaps.HDR))
			if damage != nil {
				return fmt.Errorf("the saved gaps of %s are damaged: %w", l.Load, damage)
			}
			histograms[interval{l.Start, max(l.Start, ends[i]), hdrTag(i, "gap")}] = h
		}
	}
	err = cmp.Or(err, log.OutputLegend())
	at := func(t stats.Time) int64 { return saved.Method.StartedAt.Add(time.Duration(t)).UnixMilli() }
	for _, key := range slices.SortedFunc(maps.Keys(histograms), func(a, b interval) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.tag, b.tag))
	}) {
		h := histograms[key]
		h.SetTag(key.tag)
		h.SetStartTimeMs(at(key.from))
		h.SetEndTimeMs(at(key.to))
		err = cmp.Or(err, log.OutputIntervalPackedHistogram(h))
	}
	return err
}

func hdrTag(level int, metric string) string { return fmt.Sprintf("level%d.%s", level, metric) }
