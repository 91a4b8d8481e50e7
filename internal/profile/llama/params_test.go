//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// contextParams is all non-zero but for a null callback, and its data, before each place that holds two F16s.
func contextParams(places ...int) (p params) {
	for i := range p.Words {
		p.Words[i] = 7
	}
	for _, i := range places {
		copy(p.Words[i:], []uint64{0, 0, pair(1, 1)})
	}
	return p
}

func TestTheCallbackIsFoundWhereverItMoves(t *testing.T) {
	for _, place := range []int{9, 10, 11} {
		got, want := contextParams(place), contextParams(place)
		want.Words[place] = 0xcafe
		found, err := got.setCallback(0xcafe)
		require.NoError(t, err)
		assert.Equal(t, place, found)
		assert.Equal(t, want, got)
	}
}

func TestAnUnknownLayoutIsRefusedAndLeftAlone(t *testing.T) {
	for _, before := range []params{contextParams(), contextParams(9, 14)} {
		p := before
		_, err := p.setCallback(0xcafe)
		assert.ErrorContains(t, err, "places could hold")
		assert.ErrorContains(t, p.setFlashAttention(9, true, true), "flash_attn_type")
		assert.ErrorContains(t, p.setFlashAttention(9, true, false), "flash_attn is")
		assert.ErrorContains(t, p.setSizes(256, 512, 1), "n_seq_max")
		assert.ErrorContains(t, p.setGPULayers(5), "n_gpu_layers")
		assert.Equal(t, before, p)
	}
}

func TestTheStructsAreThoseOfC(t *testing.T) {
	var x tensor
	assert.Equal(t, []uintptr{80, 152, 232, 256, 56},
		[]uintptr{
			unsafe.Offsetof(x.op), unsafe.Offsetof(x.src), unsafe.Offsetof(x.viewOf),
			unsafe.Offsetof(x.name), unsafe.Sizeof(batch{}),
		})
}

func TestTheStopwatchStopsEverywhereOnceTheGraphLeavesItsPlan(t *testing.T) {
	var s stopwatch
	s.reset([]planned{{1, false}, {2, true}, {3, false}, {4, false}})
	var stops []bool
	for _, op := range []int32{1, 2, 9, 4} {
		stop := s.observe(&tensor{op: op}, true, 0)
		stops = append(stops, stop)
		if stop {
			require.True(t, s.observe(nil, false, 0))
		}
	}
	assert.Equal(t, []bool{false, true, true, true}, stops)
	assert.Equal(t, []int{1, 2, 3}, []int{s.laps[0].Last, s.laps[1].Last, s.laps[2].Last})
}
