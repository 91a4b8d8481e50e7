package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
)

func TestTheAutoscalerFollowsKubernetesRules(t *testing.T) {
	a := Autoscaler{Min: 2, Max: 30, Target: 10, StartTime: 40_000}.Start(2)
	var ready, paid []int
	for period, inFlight := range []float64{20, 21.9, 500, 500, 500, 500, 500, 500, 500} {
		n, _ := a.Scale(float64(period)*syncPeriod, inFlight)
		ready, paid = append(ready, n), append(paid, a.Steps[len(a.Steps)-1].Replicas)
	}
	assert.Equal(t, []int{2, 2, 6, 12, 24, 30, 30, 30, 30}, paid, "within the tolerance, then four more, then double")
	assert.Equal(t, []int{2, 2, 2, 2, 2, 6, 12, 24, 30}, ready)

	for period := 9; period < 40; period++ {
		a.Scale(float64(period)*syncPeriod, 0)
	}
	assert.Equal(t, results.Step{At: TimeOf(8*syncPeriod + stabilization), Replicas: 2}, a.Steps[len(a.Steps)-1])
}

func TestReplicasThatAreStartingDampTheAutoscaler(t *testing.T) {
	a := Autoscaler{Min: 1, Max: 30, Target: 10, StartTime: 1e6}.Start(4)
	for period := range 10 {
		a.Scale(float64(period)*syncPeriod, 80)
	}
	assert.Equal(t, []results.Step{{Replicas: 4}, {At: TimeOf(syncPeriod), Replicas: 8}}, a.Steps)
}

func TestEachRouterFindsAHistoryOrDoesNot(t *testing.T) {
	blocks := []engine.Block{{Key: 1, End: 100}}
	load := &Load{History: []Past{{Session: 5, Blocks: blocks}}}
	for i := range 3 {
		load.Requests = append(load.Requests,
			Request{Due: float64(1000 * i), Number: 5, Prompt: 101, Output: 1, Blocks: blocks})
	}
	for router, want := range map[string][]int{
		results.RoundRobin: {0, 100, 0}, results.LeastBusy: {0, 100, 0},
		results.BySession: {100, 100, 100}, results.ByPrefix: {100, 100, 100},
	} {
		var cached []int
		for _, o := range (Fleet{Model: servermodel.Model{Step: 10, CacheTokens: 1000}, Replicas: 3, Router: router}).
			Run(load).Outcomes {
			cached = append(cached, o.Cached)
		}
		assert.Equal(t, want, cached, router)
	}
}

func TestThePrefixRouterLeavesAnOverloadedReplica(t *testing.T) {
	blocks := []engine.Block{{Key: 1, End: 100}}
	load := &Load{History: []Past{{Blocks: blocks}}}
	for range 8 {
		load.Requests = append(load.Requests, Request{Prompt: 101, Output: 10, Blocks: blocks})
	}
	model := servermodel.Model{Step: 10, CacheTokens: 1000}
	assert.Equal(t, 3, Fleet{Model: model, Replicas: 8, Router: results.ByPrefix}.Run(load).Peak.Streams)
}

func TestANewReplicaIsColdAndAnOldOneDrains(t *testing.T) {
	prefix := engine.Block{Key: 1, End: 100}
	load := &Load{Warm: []engine.Block{prefix}}
	for _, due := range []float64{0, 150} {
		load.Requests = append(load.Requests, Request{Due: due, Prompt: 101, Output: 50, Blocks: load.Warm})
	}
	f := Fleet{Model: servermodel.Model{Step: 10, Slots: 1, CacheTokens: 1000}, Replicas: 1}
	f.NewScaler = func() Scaler {
		return func(now, _ float64) (int, float64) { return map[bool]int{true: 2, false: 1}[now == 100], now + 100 }
	}
	o := f.Run(load).Outcomes
	assert.Equal(t, []int{100, 0}, []int{o[0].Cached, o[1].Cached})
	assert.InDelta(t, 650, o[1].Last, 1e-6)
}
