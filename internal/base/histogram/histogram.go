// Package histogram fixes the shape of every HDR histogram in the program, and how a percentile is read off one.
// Values are nanoseconds, to three significant digits.
package histogram

import (
	"math"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// Ceiling is the longest time told apart from longer ones: 13 days.
const Ceiling = 1 << 50

// Buckets is a dense or a sparse HDR histogram.
type Buckets interface {
	RecordValue(int64) error
	ValueAtPercentile(float64) int64
}

// significantDigits keep each value within 0.1%.
const significantDigits = 3

// NewDense is quick to record into, and takes a third of a megabyte.
func NewDense() *hdr.Histogram { return hdr.New(1, Ceiling, significantDigits) }

// NewSparse takes memory only for the buckets in use.
func NewSparse() *hdr.PackedHistogram { return hdr.NewPacked(1, Ceiling, significantDigits) }

// Record adds a value. One out of range counts as the nearest in range, since the library would drop it.
func Record(b Buckets, value int64) { _ = b.RecordValue(min(max(value, 0), Ceiling)) }

// Exact is what buckets blur, kept beside them. The zero value is empty.
type Exact struct {
	Count, Min, Max int64
	Sum             float64
}

// Add notes one value, which must not be negative.
func (e *Exact) Add(value int64) { e.Merge(Exact{1, value, value, float64(value)}) }

// Merge notes the values of another histogram, which must not be empty.
func (e *Exact) Merge(other Exact) {
	if e.Count == 0 {
		e.Min = other.Min
	}
	e.Count += other.Count
	e.Sum += other.Sum
	e.Min = min(e.Min, other.Min)
	e.Max = max(e.Max, other.Max)
}

// Percentile is the value of nearest rank, ceil(p/100 × n), for p from 0 to 100. It is 0 without any values.
func (e *Exact) Percentile(b Buckets, p float64) int64 {
	// The library rounds the rank, which can hide the slowest request, so it is given ours.
	// Whole millionths keep floating point from moving a rank that is exact.
	const million = 1e6
	millionths := int64(math.Round(p * million / 100))
	rank := (millionths*e.Count + million - 1) / million
	switch {
	case rank <= 1:
		return e.Min
	case rank >= e.Count:
		return e.Max
	}
	upperEdge := b.ValueAtPercentile(100 * float64(rank) / float64(e.Count))
	return min(max(upperEdge, e.Min), e.Max)
}
