package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/report/sketch"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestThinningKeepsThePeakOfTheServersQueue(t *testing.T) {
	level := new(results.Level)
	for i := range 599 {
		level.Samples = append(level.Samples, results.Sample{At: stats.Time(i * 1e9), Running: 8, Waiting: float64(i)})
	}
	level.Samples[301].PeakWaiting = 5000
	run := sketch.New(&results.Run{Levels: []*results.Level{level}})
	charts := charter{run.Levels[0], run.Run, run.Level(0), 0, 16, 32}.timeline()
	waiting := charts[len(charts)-1].Series[0]
	assert.Contains(t, waiting.Y, 5000.0)
	assert.Less(t, len(waiting.Y), 20)
}

func TestTheStagesOfAShortenedPredictionAreWhereItsRequestsWere(t *testing.T) {
	const second = stats.Time(1e9)
	level := new(results.Level)
	level.Sampled, level.Start = new(results.Sampled), second
	level.Load.Stages = []results.Stage{
		{Name: "night", Duration: 3600 * second}, {Name: "day", Duration: 3600 * second},
	}
	run := sketch.New(&results.Run{Levels: []*results.Level{level}})
	for _, r := range []stats.Record{
		{Stage: 2, Due: 41 * second}, {Stage: 2, Due: 31 * second}, {Stage: 1, Due: second},
	} {
		run.Add(&r)
	}
	assert.Equal(t, []Mark{{StageMark, "night", 0, 30}, {StageMark, "day", 30, 40}},
		charter{Level: level, sketch: run.Level(0)}.marks())
}
