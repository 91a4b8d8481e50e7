package diagnose

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func summary(p50, p99 float64) stats.Summary {
	return stats.Summary{Count: 1000, P50: &p50, P95: &p50, P99: &p99}
}

func TestClientLimitedWeighsLagAgainstLatency(t *testing.T) {
	for name, c := range map[string]struct {
		ttft, lag, stall float64
		stamps           bool
		want             string
	}{
		"punctual":                    {50, 0.2, 1, true, ""},
		"late sends":                  {80, 30, 1, true, "sent late: 30.0 ms at p99"},
		"the same in a slow TTFT":     {5000, 30, 30, false, ""},
		"a stall that stamps survive": {50, 0.2, 15, true, ""},
		"the same with a plain clock": {50, 0.2, 15, false, "read late: 15.0 ms at p99"},
		"a stall longer than the ITL": {50, 0.2, 60, true, "read late: 60.0 ms at p99"},
	} {
		l := level{Level: new(results.Level), Evidence: new(tally.Evidence)}
		l.TTFT = summary(c.ttft, c.ttft)
		l.ITL = summary(20, 20)
		l.Evidence.OwnLag = summary(0.1, c.lag)
		l.Stall = summary(0.5, c.stall)
		if c.stamps {
			l.ReadLag = summary(0.3, c.stall)
		}
		message := clientLimited(new(results.Method), l).Message
		assert.Contains(t, message, c.want, name)
		assert.Equal(t, c.want == "", message == "", name)
	}
}

func TestOneLimitedShardMarksTheMergedRun(t *testing.T) {
	m := &results.Method{Merged: &results.Merged{Count: 9, ClientLimited: []int{4}}}
	assert.Contains(t, clientLimited(m, level{Level: new(results.Level), Evidence: new(tally.Evidence)}).Message,
		"shard 4 could not keep up")
}

func TestRepliesThatAPausedClientReadAtOnceAreNotBlamedOnAProxy(t *testing.T) {
	for _, c := range []struct {
		stall    float64
		buffered int
		warns    bool
	}{{1, 100, true}, {300, 100, false}, {300, 900, true}} {
		l := level{Level: new(results.Level), Evidence: new(tally.Evidence)}
		l.TTFT, l.Stall = summary(50, 50), summary(0.5, c.stall)
		l.Requests.OK, l.Evidence.Buffered = 1000, c.buffered
		assert.Equal(t, c.warns, buffered(new(results.Method), l) != none, "%+v", c)
	}
}
