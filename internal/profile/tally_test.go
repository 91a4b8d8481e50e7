package profile

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

func inLayer(layer int, name, kind string) Part {
	return Part{
		Name: fmt.Sprintf("blk.%d.%s", layer, name), Type: "MUL_MAT",
		Kind: kind, Layer: &layer, WeightsBytes: new(int64(1e6)),
	}
}

// decoding makes four passes of 20 ms and two tokens: four layers of 1 ms and of what up says, and a head of 3 ms.
func decoding(up func(pass, layer int) time.Duration) *Profile {
	p, tally := New(Method{Clock: WallClock}), Tally{}
	t := tally.Phase(Decode)
	for pass := range 4 {
		t.Pass(2)
		t.Total += 20 * ms
		t.Pair(20*ms, []time.Duration{19 * ms, 19 * ms, 19 * ms, 5 * ms}[pass])
		for layer := range 4 {
			t.Call(inLayer(layer, "attn_q", Attention), ms, 1e6)
			t.Call(inLayer(layer, "ffn_up", MLP), up(pass, layer), 0)
		}
		t.Call(Part{Name: "output", Type: "MUL_MAT", Kind: Head}, 3*ms, 12e6)
	}
	tally.Fill(p)
	return p
}

func even(int, int) time.Duration { return 3 * ms }

func codes(p *Profile) (list []string) {
	for _, w := range p.Warnings {
		list = append(list, string(w.Code))
	}
	return list
}

func TestAPhaseAddsUp(t *testing.T) {
	p := decoding(even)
	ph := p.Phase(Decode)
	assert.Equal(t, []any{4, 8, 80.0, 20.0, 10.0}, []any{
		ph.Passes, *ph.Tokens, ph.TotalMs, *ph.MsPerPass, *ph.MsPerToken,
	})
	assert.Equal(t, []float64{0.95, 0.95, 4}, []float64{p.Attributed, ph.Attributed, ph.UnattributedMs})
	assert.InDelta(t, 20.0/19, *p.Overhead, 1e-9, "one disturbed pass must not move it")
	assert.Equal(t, []KindTime{{Attention, Time{16, 0.2}}, {MLP, Time{48, 0.6}}, {Head, Time{12, 0.15}}}, ph.Kinds)
	assert.Equal(t, LayerTime{3, Time{16, 0.2}, []KindTime{{Attention, Time{4, 0.05}}, {MLP, Time{12, 0.15}}}},
		ph.Layers[3])
	assert.Equal(t, Module{Part{"blk.*.ffn_up", "MUL_MAT", MLP, nil, new(int64(4e6))}, 16, Time{48, 0.6}, nil},
		ph.Groups[0])
	assert.Equal(t, int64(1e6), *ph.Modules[0].WeightsBytes)
	assert.InDelta(t, 64e6/0.028, *ph.BytesPerS, 1, "only modules whose reading is known count")
	assert.Empty(t, p.Warnings)
	assert.Empty(t, ph.Outliers)

	assert.Nil(t, p.MemoryShare())
	p.MemoryBytesPerS = new(*ph.BytesPerS * 4)
	assert.Equal(t, 0.25, *p.MemoryShare())
}

func TestWhatWasNotMeasuredIsNull(t *testing.T) {
	p, tally := New(Method{}), Tally{}
	prefill := tally.Phase(Prefill)
	prefill.Pass(8)
	prefill.Pass(0)
	prefill.Total = 10 * ms
	prefill.Call(inLayer(0, "attn_q", Attention), 5*ms, 1e6)
	tally.Phase(Mixed)
	tally.Fill(p)
	require.Len(t, p.Phases, 1)
	ph := p.Phases[0]
	for _, figure := range []any{
		ph.Tokens, ph.MsPerToken, ph.Overhead, ph.BytesPerS, ph.Modules[0].BytesPerS, ph.HostMs, p.Overhead,
	} {
		assert.Nil(t, figure)
	}
	assert.Equal(t, []string{"unattributed"}, codes(p))
}

func TestAnOverheadFarFromOneIsWarnedOf(t *testing.T) {
	for unprofiled, want := range map[time.Duration][]string{
		10 * ms: {"high_overhead"}, 14 * ms: nil, 20 * ms: {"noisy"},
	} {
		p, tally := New(Method{}), Tally{}
		tally.Phase(Decode).Total = 15 * ms
		tally.Phase(Decode).Call(Part{Name: "all"}, 15*ms, 0)
		tally.Phase(Decode).Pair(15*ms, unprofiled)
		tally.Fill(p)
		assert.Equal(t, want, codes(p))
	}
}

func TestOutliers(t *testing.T) {
	slow := func(when func(pass, layer int) bool) []Outlier {
		return decoding(func(pass, layer int) time.Duration {
			if when(pass, layer) {
				return 3 * ms
			}
			return ms
		}).Phase(Decode).Outliers
	}
	assert.Equal(t, []Outlier{{"blk.2.ffn_up", 3}}, slow(func(_, layer int) bool { return layer == 2 }))
	assert.Empty(t, slow(func(pass, layer int) bool { return layer == 2 && pass > 0 }), "interruptions")
	assert.Empty(t, slow(func(_, layer int) bool { return layer%2 == 0 }), "two sorts of layer")
}

func TestGroupNames(t *testing.T) {
	for name, want := range map[string]string{
		"blk.12.ffn_up":                     "blk.*.ffn_up",
		"transformer.h.3.ln_1":              "transformer.h.*.ln_1",
		"model.layers.3.mlp.experts.17.w1":  "model.layers.*.mlp.experts.*.w1",
		"Qwen2Model_0/Qwen2MLP_3/Linear_25": "Qwen2Model_*/Qwen2MLP_*/Linear_*",
	} {
		assert.Equal(t, want, Part{Name: name, Layer: new(3)}.group())
	}
	assert.Equal(t, "Linear_25", Part{Name: "Linear_25"}.group())
}

func TestFlameGraphsHoldAllTheTime(t *testing.T) {
	ph := decoding(func(_, layer int) time.Duration { return time.Duration(layer+1) * ms }).Phase(Decode)
	children := func(f *Frame) (list []string) {
		for _, c := range f.Children {
			list = append(list, fmt.Sprint(c.Name, " ", c.Kind, " ", c.TotalMs))
		}
		return list
	}
	assert.Equal(t, []string{
		"blk.0  8", "blk.1  12", "blk.2  16", "blk.3  20", "output output_head 12", "unattributed unattributed 12",
	}, children(ph.ByPath()))
	assert.Equal(t, []string{"ffn_up mlp 16", "attn_q attention 4"}, children(ph.ByPath().Children[3]))
	assert.Equal(t, []string{
		"mlp mlp 40", "attention attention 16", "output_head output_head 12", "unattributed unattributed 12",
	}, children(ph.ByKind()))
	assert.Equal(t, []string{"blk.*.ffn_up mlp 40"}, children(ph.ByKind().Children[0]))
}

func TestTheCacheHoldsNoMoreThanItsRoom(t *testing.T) {
	var c KVCache
	c.Add(1, 100, 256, 40)
	c.Add(0, 10, 16, 40) // a sliding window
	c.Add(1, 100, 256, 40)
	assert.Equal(t, KVCache{
		BytesPerToken: 210, UsedBytes: 8160, ReservedBytes: 51360, Layers: []KVLayer{{0, 10}, {1, 200}},
	}, c)
}
