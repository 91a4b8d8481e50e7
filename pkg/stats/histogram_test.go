package stats_test

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/pkg/stats"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestPercentilesMatchASort(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(0, 3600e9), 1, 1200).Draw(t, "values")
		var h stats.Histogram
		for _, v := range values {
			h.Add(stats.Time(v))
		}
		slices.Sort(values)
		for _, permille := range []int{0, 500, 900, 950, 990, 999, 1000} {
			want := values[max(1, (permille*len(values)+999)/1000)-1]
			got, _ := h.Percentile(float64(permille) / 10)
			require.InDelta(t, want, int64(got), float64(want)/1000, "p%v", permille)
		}
	})
}

func TestOneSlowRequestInSixtyIsTheP99(t *testing.T) {
	t.Parallel()
	var h stats.Histogram
	for range 59 {
		h.Add(100e3)
	}
	h.Add(9e9)
	s := h.Summary()
	assert.Equal(t, 9000.0, *s.P99)
	assert.Equal(t, 0.1, *s.Min)
	assert.InDelta(t, (59*0.1+9000)/60, *s.Mean, 1e-9)
}

func TestNoValueIsLost(t *testing.T) {
	t.Parallel()
	var h stats.Histogram
	h.Add(-5)
	h.Add(1 << 60)
	assert.Equal(t, 2, h.Count())
	assert.Equal(t, stats.Time(1<<60).Ms(), *h.Summary().Max)
}

func TestAnEmptySummaryIsNull(t *testing.T) {
	t.Parallel()
	data, err := json.Marshal(new(stats.Histogram).Summary())
	require.NoError(t, err)
	assert.JSONEq(t, `{"count":0,"min":null,"mean":null,"p50":null,"p90":null,"p95":null,"p99":null,"max":null}`,
		string(data))
}

func TestHistogramSurvivesJSON(t *testing.T) {
	t.Parallel()
	var h, back stats.Histogram
	for i := range 1000 {
		h.Add(stats.Time(i*i*1237 + 1))
	}
	data, err := json.Marshal(&h)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &back))
	assert.Equal(t, h.Summary(), back.Summary())
	assert.Error(t, json.Unmarshal([]byte(`{"hdr":"AAAA"}`), &back))
}

func TestTimeSurvivesJSON(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want, got := stats.Time(rapid.Int64Range(0, 7*86400e9).Draw(t, "ns")), stats.Time(0)
		data, err := json.Marshal(want)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &got))
		require.Equal(t, want, got)
	})
}
