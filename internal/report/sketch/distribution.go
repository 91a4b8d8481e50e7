package sketch

import (
	"math"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Ceiling is the longest time that a histogram tells apart from longer ones, as in stats.Histogram.
const Ceiling = 1 << 50

// NewHistogram starts a sparse histogram of nanoseconds, with the buckets of stats.Histogram.
func NewHistogram() *hdr.PackedHistogram { return hdr.NewPacked(1, Ceiling, 3) }

// Record adds a time to such a histogram.
func Record(h *hdr.PackedHistogram, t stats.Time) {
	_ = h.RecordValue(int64(min(max(t, 0), Ceiling))) // it fails only out of range
}

// Distribution answers as stats.Histogram does, but is sparse: a sketch holds
// five for every level, and dense ones would take 1.7 MB a level.
type Distribution struct {
	buckets  *hdr.PackedHistogram
	count    int
	min, max stats.Time
}

func (d *Distribution) addIf(t stats.Time, ok bool) {
	if !ok {
		return
	}
	if t = max(t, 0); d.count == 0 {
		d.buckets, d.min = NewHistogram(), t
	}
	d.count, d.min, d.max = d.count+1, min(d.min, t), max(d.max, t)
	Record(d.buckets, t)
}

// Count is the number of times recorded.
func (d *Distribution) Count() int { return d.count }

// Percentile is the value of nearest rank, for p from 0 to 100.
func (d *Distribution) Percentile(p float64) (stats.Time, bool) {
	const scale = 1e6
	switch rank := (int64(math.Round(p*scale/100))*int64(d.count) + scale - 1) / scale; {
	case rank <= 1:
		return d.min, d.count > 0
	case rank >= int64(d.count):
		return d.max, true
	default:
		v := stats.Time(d.buckets.ValueAtPercentile(100 * float64(rank) / float64(d.count)))
		return min(max(v, d.min), d.max), true
	}
}

// Percentiles is a Distribution or a stats.Histogram.
type Percentiles interface {
	Count() int
	Percentile(p float64) (stats.Time, bool)
}

// Point is a value and its percentile. Nines is its place on an axis that gives p90, p99 and p99.9 equal room.
type Point struct {
	Percentile, Nines float64
	Value             stats.Time
}

// Curve runs from the least value, at p0, to the greatest, at p100, which stands half a rank from the end.
func Curve(d Percentiles) (curve []Point) {
	if d.Count() == 0 {
		return nil
	}
	add := func(p, share float64) {
		v, _ := d.Percentile(p)
		curve = append(curve, Point{p, math.Log10(1 / share), v})
	}
	const million = 1_000_000
	end := 0.5 / float64(d.Count())
	for decade := million; decade >= 10; decade /= 10 {
		for _, percent := range []int{100, 90, 80, 70, 60, 50, 40, 30, 25, 20, 15} {
			above := decade * percent / 100
			if share := float64(above) / million; share > end && decade*percent%100 == 0 {
				add(float64(million-above)/(million/100), share)
			}
		}
	}
	add(100, end)
	return curve
}
