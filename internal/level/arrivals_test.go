package level

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

const ms = time.Millisecond

var twoClasses = []Class{{API: client.Chat}, {API: client.Chat}}

// listed is a source that gives its items, and then its error or io.EOF.
type listed struct {
	items []workload.Item
	err   error
}

func (l *listed) Sizes(workload.Item) []workload.Size { return nil }

func (l *listed) Next() (workload.Item, error) {
	if len(l.items) == 0 {
		return workload.Item{}, cmp.Or(l.err, io.EOF)
	}
	item := l.items[0]
	l.items = l.items[1:]
	return item, nil
}

func itemOf(turns int) workload.Item {
	item := workload.Item{Conversation: turns > 1}
	for i := range turns {
		item.Turns = append(item.Turns, workload.Turn{Step: i + 1})
	}
	return item
}

// evenPlan has ten arrivals a second, each of so many turns.
func evenPlan(t *testing.T, turns int) Plan {
	even, err := scenario.ParseArrivals("even")
	require.NoError(t, err)
	return Plan{
		Load: results.Load{Mode: results.Open, Rate: new(10.0)}, Arrivals: even,
		Requests: &listed{items: slices.Repeat([]workload.Item{itemOf(turns)}, 10_000)},
	}
}

func walk(plan Plan) ([]Arrival, *Arrivals) {
	arrivals := NewArrivals(plan, twoClasses)
	return slices.Collect(arrivals.Scheduled), arrivals
}

func TestALevelStopsAtTheFirstOfItsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		rate    float64
		limit   scenario.Limit
		minTime time.Duration
		want    int
		stopped string
	}{
		"a count":          {10, scenario.Limit{Requests: 7}, 0, 7, results.StoppedRequests},
		"a time":           {10, scenario.Limit{Duration: time.Second}, 0, 10, results.StoppedDuration},
		"the count first":  {10, scenario.Limit{Requests: 3, Duration: time.Second}, 0, 3, results.StoppedRequests},
		"the time first":   {10, scenario.Limit{Requests: 30, Duration: time.Second}, 0, 10, results.StoppedDuration},
		"the least time":   {10, scenario.Limit{}, 30 * time.Second, 300, results.StoppedDuration},
		"the least count":  {1, scenario.Limit{}, 30 * time.Second, 100, results.StoppedDuration},
		"the longest time": {0.1, scenario.Limit{}, 30 * time.Second, 30, results.StoppedDuration},
	} {
		plan := evenPlan(t, 1)
		plan.Load.Rate, plan.Limit, plan.MinTime = &c.rate, c.limit, c.minTime
		all, arrivals := walk(plan)
		assert.Equal(t, c.want, len(all), name)
		assert.Equal(t, c.stopped, arrivals.Stopped, name)
	}
}

func TestACountCutsTheLastConversationWhoseTaskThenNeverEnds(t *testing.T) {
	plan := evenPlan(t, 3)
	plan.Limit.Requests = 5
	all, _ := walk(plan)
	var seen []string
	for _, arrival := range all {
		session, _ := arrival.Graph().Start()
		for turn := range arrival.Turns {
			request := arrival.Request(turn)
			place, _ := session.End(turn, 0, true)
			rec := request.Record(&Reply{Outcome: stats.OK, Place: place})
			seen = append(seen, fmt.Sprint(rec.Seq, rec.Turn, rec.Task.Ends))
		}
	}
	assert.Equal(t, []string{"0 1 false", "1 2 false", "2 3 true", "3 1 false", "4 2 false"}, seen)
}

func TestAReachedCountIsKnownWithoutAnotherArrival(t *testing.T) {
	plan := evenPlan(t, 1)
	plan.Limit.Requests = 1
	arrivals := NewArrivals(plan, twoClasses)
	_, ok := arrivals.Take(0)
	assert.True(t, ok)
	assert.Equal(t, results.StoppedRequests, arrivals.Stopped)
}

func TestATraceKeepsItsTimesAndSaysHowItEnded(t *testing.T) {
	broken := errors.New("a broken row")
	cutShort := fmt.Errorf("in the middle of a row: %w", io.EOF)
	for end, stopped := range map[error]string{
		nil: results.StoppedTraceEnd, broken: results.StoppedInput, cutShort: results.StoppedInput,
	} {
		source := &listed{err: end}
		for i, class := range []int{0, 1, 0} {
			item := itemOf(1)
			item.At, item.ClassIndex = time.Duration(i)*70*ms, class
			source.items = append(source.items, item)
		}
		all, arrivals := walk(Plan{Load: results.Load{Mode: results.Open, Trace: new(results.Trace)}, Requests: source})
		var seen []string
		for _, a := range all {
			seen = append(seen, fmt.Sprint(a.Offset, a.Number, a.NumberInClass))
		}
		assert.Equal(t, []string{"0s 0 0", "70ms 1 0", "140ms 2 1"}, seen)
		assert.Equal(t, stopped, arrivals.Stopped)
		assert.Equal(t, end, arrivals.Err)
	}
}

func TestEachArrivalKnowsItsStage(t *testing.T) {
	plan := evenPlan(t, 1)
	second := stats.Time(time.Second)
	plan.Load.Rate = nil
	plan.Load.Stages = []results.Stage{{Duration: second, Rate: 2, EndRate: 2}, {Duration: second, Rate: 4, EndRate: 4}}
	all, _ := walk(plan)
	var stages []int
	for _, arrival := range all {
		request := arrival.Request(0)
		stages = append(stages, request.Record(new(Reply)).Stage)
	}
	assert.Equal(t, []int{1, 1, 2, 2, 2, 2}, stages)
}

func TestTheTimeLeftGoesByTheNearestLimit(t *testing.T) {
	const elapsed, done = 10 * time.Second, 20
	for limit, want := range map[scenario.Limit]time.Duration{
		{Duration: time.Minute}:                 50 * time.Second,
		{Requests: 30}:                          5 * time.Second,
		{Requests: 30, Duration: time.Minute}:   5 * time.Second,
		{Requests: 3000, Duration: time.Minute}: 50 * time.Second,
		{}:                                      40 * time.Second, // for 100 requests
	} {
		plan := Plan{Limit: limit, MinTime: 30 * time.Second}
		assert.Equal(t, want, plan.TimeLeft(elapsed, done), "%+v", limit)
	}
	plan := Plan{Limit: scenario.Limit{Requests: 30}}
	assert.Negative(t, plan.TimeLeft(elapsed, 0), "nothing is known before a request has ended")
}

func (*listed) History() []workload.Item { return nil }
