package stats

import (
	"encoding/json"
	"errors"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/loadtest/loadtest/internal/base/histogram"
)

// Histogram holds times to three significant digits. Its count, minimum,
// maximum and mean are exact. The zero value is empty and ready to use.
type Histogram struct {
	buckets *hdr.Histogram
	exact   histogram.Exact
}

// Add records a time. A negative one counts as zero.
func (h *Histogram) Add(t Time) {
	if h.buckets == nil {
		h.buckets = histogram.NewDense()
	}
	h.exact.Add(int64(max(t, 0)))
	histogram.Record(h.buckets, int64(t))
}

// AddMany records a time so many times.
func (h *Histogram) AddMany(t Time, count int) {
	if count <= 0 {
		return
	}
	if h.buckets == nil {
		h.buckets = histogram.NewDense()
	}
	value := int64(max(t, 0))
	h.exact.Merge(histogram.Exact{Count: int64(count), Min: value, Max: value, Sum: float64(value) * float64(count)})
	_ = h.buckets.RecordValues(min(value, histogram.Ceiling), int64(count)) // it is within the range
}

// Merge adds all that another histogram holds.
func (h *Histogram) Merge(other *Histogram) {
	if other.Count() == 0 {
		return
	}
	if h.buckets == nil {
		h.buckets = histogram.NewDense()
	}
	h.exact.Merge(other.exact)
	h.buckets.Merge(other.buckets) // nothing is dropped between equal shapes
}

// Scale multiplies every time by a factor.
func (h *Histogram) Scale(factor float64) {
	if h.Count() == 0 {
		return
	}
	var scaled Histogram
	for _, bar := range h.buckets.Distribution() {
		scaled.AddMany(Time(float64(bar.From+bar.To)/2*factor), int(bar.Count))
	}
	*h = scaled
}

// Count is the number of times recorded.
func (h *Histogram) Count() int { return int(h.exact.Count) }

// Percentile is the value of nearest rank, ceil(p/100 × n), for p from 0 to 100.
func (h *Histogram) Percentile(p float64) (Time, bool) {
	return Time(h.exact.Percentile(h.buckets, p)), h.Count() > 0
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
	if h.Count() == 0 {
		return Summary{}
	}
	at := func(p float64) *float64 {
		t, _ := h.Percentile(p)
		return new(t.Ms())
	}
	return Summary{
		Count: h.Count(), Min: at(0), Mean: new(h.exact.Sum / float64(h.Count()) / 1e6),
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
	if h.Count() == 0 {
		return []byte("null"), nil
	}
	encoded, err := h.buckets.Encode(hdr.V2CompressedEncodingCookieBase)
	if err != nil {
		return nil, err
	}
	return json.Marshal(savedHistogram{Time(h.exact.Min), Time(h.exact.Max), h.exact.Sum, string(encoded)})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	*h = Histogram{}
	var saved *savedHistogram
	if err := json.Unmarshal(data, &saved); err != nil || saved == nil {
		return err
	}
	buckets, err := hdr.Decode([]byte(saved.HDR))
	if err != nil || buckets.TotalCount() <= 0 || buckets.HighestTrackableValue() != histogram.Ceiling {
		return errors.New("a saved histogram is damaged")
	}
	h.Merge(&Histogram{buckets, histogram.Exact{
		Count: buckets.TotalCount(), Min: int64(saved.Min), Max: int64(saved.Max), Sum: saved.Sum,
	}})
	return nil
}
