package stats

import (
	"encoding/json"
	"errors"
	"math"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// ceiling is the longest time told apart from longer ones: 13 days, in nanoseconds.
const ceiling = 1 << 50

// Histogram holds times to three significant digits. Its count, minimum,
// maximum and mean are exact. The zero value is empty and ready to use.
type Histogram struct {
	buckets  *hdr.Histogram
	count    int64
	min, max Time
	sum      float64
}

// Add records a time. A negative one counts as zero.
func (h *Histogram) Add(t Time) {
	t = max(t, 0)
	h.note(1, t, t, float64(t))
	_ = h.buckets.RecordValue(int64(min(t, ceiling))) // it fails only out of range
}

func (h *Histogram) note(count int64, low, high Time, sum float64) {
	if h.count == 0 {
		h.buckets, h.min = hdr.New(1, ceiling, 3), low
	}
	h.count += count
	h.min, h.max = min(h.min, low), max(h.max, high)
	h.sum += sum
}

// Merge adds all that another histogram holds.
func (h *Histogram) Merge(other *Histogram) {
	if other.count > 0 {
		h.note(other.count, other.min, other.max, other.sum)
		h.buckets.Merge(other.buckets) // nothing is dropped between equal shapes
	}
}

// Count is the number of times recorded.
func (h *Histogram) Count() int { return int(h.count) }

// Percentile is the value of nearest rank, ceil(p/100 × n), for p from 0 to 100.
func (h *Histogram) Percentile(p float64) (Time, bool) {
	if h.count == 0 {
		return 0, false
	}
	// The library rounds the rank, which can hide the slowest request, so it is given ours.
	const scale = 1e6
	rank := (int64(math.Round(p*scale/100))*h.count + scale - 1) / scale
	switch {
	case rank <= 1:
		return h.min, true
	case rank >= h.count:
		return h.max, true
	}
	v := Time(h.buckets.ValueAtPercentile(100 * float64(rank) / float64(h.count)))
	return min(max(v, h.min), h.max), true
}

// Summary describes a distribution. With a count of zero, all else is nil.
type Summary struct {
	Count int      `json:"count"`
	Min   *float64 `json:"min"`
	Mean  *float64 `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P95   *float64 `json:"p95"`
	P99   *float64 `json:"p99"`
	Max   *float64 `json:"max"`
}

// Summary gives the usual figures in milliseconds.
func (h *Histogram) Summary() Summary {
	if h.count == 0 {
		return Summary{}
	}
	at := func(p float64) *float64 {
		t, _ := h.Percentile(p)
		return new(t.Ms())
	}
	return Summary{
		Count: h.Count(), Min: at(0), Mean: new(h.sum / float64(h.count) / 1e6),
		P50: at(50), P90: at(90), P95: at(95), P99: at(99), Max: at(100),
	}
}

type savedHistogram struct {
	Min Time    `json:"min_ms"`
	Max Time    `json:"max_ms"`
	Sum float64 `json:"sum_ns"`
	HDR string  `json:"hdr"` // HdrHistogram's compressed V2 encoding, of nanoseconds
}

// MarshalJSON saves the histogram whole. An empty one is null.
func (h *Histogram) MarshalJSON() ([]byte, error) {
	if h.count == 0 {
		return []byte("null"), nil
	}
	encoded, err := h.buckets.Encode(hdr.V2CompressedEncodingCookieBase)
	if err != nil {
		return nil, err
	}
	return json.Marshal(savedHistogram{h.min, h.max, h.sum, string(encoded)})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	*h = Histogram{}
	var saved *savedHistogram
	if err := json.Unmarshal(data, &saved); err != nil || saved == nil {
		return err
	}
	buckets, err := hdr.Decode([]byte(saved.HDR))
	if err != nil || buckets.TotalCount() <= 0 || buckets.HighestTrackableValue() != ceiling {
		return errors.New("a saved histogram is damaged")
	}
	h.Merge(&Histogram{buckets, buckets.TotalCount(), saved.Min, saved.Max, saved.Sum})
	return nil
}
