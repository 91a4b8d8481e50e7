package stats_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/testqueue"
	"github.com/loadtest/loadtest/pkg/stats"
)

func ms(v float64) *stats.Time { return new(stats.Time(v * 1e6)) }

func reply(due, first, last float64, tokens int) *stats.Record {
	return &stats.Record{
		Due: *ms(due), Sent: ms(due), First: ms(first), Last: ms(last), End: *ms(last),
		Outcome: stats.OK, OutputTokens: tokens, Chunks: tokens,
	}
}

func figures(records ...*stats.Record) stats.Figures {
	a := stats.NewAccumulator(0)
	for _, r := range records {
		a.Add(r)
	}
	return a.Figures()
}

func ExampleAccumulator() {
	a := stats.NewAccumulator(0)
	a.Add(&stats.Record{
		Due: 0, First: new(stats.Time(150e6)), Last: new(stats.Time(2150e6)), End: 2150e6,
		Outcome: stats.OK, OutputTokens: 101, Chunks: 101,
	})
	f := a.Figures()
	fmt.Println(*f.TTFT.P50, *f.ITL.P50, *f.DecodeTPS.P50)
	// Output: 150 20 50
}

func TestEachMetricEqualsItsFormula(t *testing.T) {
	t.Parallel()
	r := reply(1000, 1200, 2200, 51)
	r.Sent, r.End = ms(1030), *ms(3000)
	f := figures(r)
	assert.Equal(t, 200.0, *f.TTFT.P50)
	assert.Equal(t, 1200.0, *f.E2E.P50)
	assert.Equal(t, 20.0, *f.ITL.P50)
	assert.Equal(t, 50.0, *f.DecodeTPS.P95)
	assert.Equal(t, 30.0, *f.SendLag.P50)
	assert.Equal(t, 25.5, *f.Throughput.OutputTokens)
	assert.Nil(t, f.Goodput)
	assert.Nil(t, f.Steady.OutputTokens)
	assert.Nil(t, f.Tokens.Prompt)
	assert.Equal(t, stats.TooShort, f.Little.Verdict)
}

func TestITL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ttft                   float64
		tokens, chunks, hidden int
		want                   float64 // 0 for none
	}{
		"quick start":           {100, 101, 101, 0, 10},
		"slow start":            {2000, 101, 101, 0, 10},
		"four tokens a chunk":   {100, 101, 26, 0, 10},
		"one token":             {100, 1, 1, 0, 0},
		"one chunk":             {100, 9, 1, 0, 0},
		"hidden reasoning":      {100, 601, 101, 500, 10},
		"uncounted hidden part": {100, 601, 101, -1, 0},
	} {
		r := reply(0, c.ttft, c.ttft+1000, c.tokens)
		r.Chunks, r.HiddenTokens = c.chunks, c.hidden
		itl, ok := r.ITL()
		assert.Equal(t, c.want != 0, ok, name)
		assert.Equal(t, c.want, itl.Ms(), name)
	}
}

func TestOnlySuccessesWithOutputGiveLatencies(t *testing.T) {
	t.Parallel()
	failed := reply(0, 1, 2, 5)
	failed.Outcome, failed.ErrorKind, failed.Error = stats.Failed, new("reset"), "broke"
	f := figures(reply(0, 100, 200, 3), failed,
		&stats.Record{Outcome: stats.OK, Sent: ms(0), OutputTokens: 1},
		&stats.Record{Outcome: stats.Cancelled, Sent: ms(0)}, &stats.Record{Outcome: stats.Unsent})
	assert.Equal(t, stats.Requests{Sent: 4, OK: 2, Failed: 1, Cancelled: 1, Unsent: 1, Empty: 1}, f.Requests)
	assert.Equal(t, 1, f.TTFT.Count)
	assert.Equal(t, 4, f.Tokens.Output)
	assert.Equal(t, []stats.ErrorGroup{{Kind: "reset", Count: 1, Example: "broke"}}, f.Errors)
}

// Ten arrivals a second that each take 8 s: ramp-up and drain dilute the whole-run rate.
func TestSteadyRateIsFreeOfRampAndDrain(t *testing.T) {
	t.Parallel()
	for _, seconds := range []int{40, 4000} {
		var records []*stats.Record
		for i := range 10 * seconds {
			due := float64(100 * i)
			records = append(records, reply(due, due+500, due+8000, 100))
		}
		f := figures(records...)
		assert.InEpsilon(t, 1000, *f.Steady.OutputTokens, 0.002)
		assert.InEpsilon(t, 10, *f.Steady.Requests, 0.002)
		assert.InEpsilon(t, 80, *f.Little.InSystem, 0.002)
		assert.InEpsilon(t, 8, *f.Little.MeanTime, 0.002)
		assert.Equal(t, stats.Holds, f.Little.Verdict)
		assert.Less(t, *f.Throughput.OutputTokens, *f.Steady.OutputTokens)
	}
}

// violations counts over 100 seeded queues. With cancel, what is left at the last arrival is cancelled.
func violations(q testqueue.Queue, load float64, n int, cancel bool) (count int) {
	for seed := range uint64(100) {
		records := q.Run(load*q.Capacity(), n, seed)
		for _, r := range records {
			stop := records[n-1].Due
			if cancel && r.End > stop {
				r.Outcome, r.End, r.First, r.Last, r.OutputTokens = stats.Cancelled, stop, nil, nil, 0
			}
		}
		if figures(records...).Little.Verdict == stats.Violated {
			count++
		}
	}
	return count
}

func TestLittlesLawOnShortRuns(t *testing.T) {
	t.Parallel()
	one := testqueue.Queue{Slots: 1, Service: 1}
	assert.LessOrEqual(t, violations(one, 0.7, 100, false), 5)
	assert.GreaterOrEqual(t, violations(one, 3, 60, false), 95, "so overloaded that the median E2E leaves no window")
	wide := testqueue.Queue{Slots: 1000, Service: 30, Spread: 1}
	assert.LessOrEqual(t, violations(wide, 0.1, 200, false), 5, "a ramp-up is no backlog")
}
