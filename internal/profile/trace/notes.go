package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/results"
)

// notes are the facts that the Python package saves beside its events, under the key "loadtest".
type notes struct {
	Model, Description, Engine, Device string
	Threads                            int
	WarmedUp                           bool     `json:"warmed_up"`
	WallNs                             int64    `json:"wall_ns"`
	MemoryBytesPerS                    *float64 `json:"memory_bytes_per_s"`
	// Modules come after the modules that hold them.
	Modules []struct {
		Name, Type string
		Tensors    []notedTensor
	}
	Passes []passNotes
	// UnprofiledNs has the time of each pass, for each run without the profiler.
	UnprofiledNs [][]int64 `json:"unprofiled_ns"`

	rows []module
}

type notedTensor struct {
	// ID is the same for a tensor that modules share.
	ID, Bytes  int64
	Dimensions int
}

type passNotes struct {
	// Length is the new tokens of each sequence, Cached the earlier ones, and Logits how many it gave logits for.
	Batch, Length, Cached, Logits int64
	// Cache is the keys and values after the pass; nil if there is no cache that we can see.
	Cache []struct {
		Layer                   int
		Bytes, Batch, Positions int64
	}
}

func readNotes(raw []byte) (*notes, error) {
	var head struct{ Format int }
	if err := json.Unmarshal(raw, &head); err == nil && head.Format > 1 {
		return nil, explained("was recorded by a newer loadtest_torch; install a newer loadtest")
	}
	n := new(notes)
	if err := json.Unmarshal(raw, n); err != nil {
		return nil, fmt.Errorf("its notes: %w", err)
	}
	for _, p := range n.Passes {
		for _, c := range p.Cache {
			if c.Bytes < 0 || min(c.Batch, c.Positions) < 1 || max(c.Batch, c.Positions) > 1<<31 {
				return nil, errors.New("its notes have an impossible cache")
			}
		}
	}
	kinds := map[string]string{}
	for _, m := range n.Modules {
		dot := strings.LastIndexByte(m.Name, '.')
		row := module{
			Part: profile.Part{Name: m.Name, Type: m.Type, Layer: dottedLayer(m.Name), WeightsBytes: new(int64)},
		}
		row.whole = m.Name == "" || modelClass.MatchString(m.Type)
		row.Kind = kindOf(m.Name[dot+1:], m.Type, kinds[m.Name[:max(dot, 0)]])
		if m.Name == "" {
			row.Name, row.Kind = m.Type, profile.Other
		}
		kinds[m.Name] = row.Kind
		// A lookup reads a few rows, and a stack of experts a few of those.
		readsAll := row.Kind != profile.Embedding
		for _, t := range m.Tensors {
			*row.WeightsBytes += t.Bytes
			readsAll = readsAll && t.Dimensions <= 2
		}
		if readsAll {
			row.read = *row.WeightsBytes
		}
		n.rows = append(n.rows, row)
	}
	return n, nil
}

// index finds the module or the pass that an event's name points to.
func (n *notes) index(name, prefix string) (int, bool) {
	digits, ok := strings.CutPrefix(name, prefix)
	if !ok || n == nil {
		return 0, false
	}
	count := len(n.Modules)
	if prefix == notedPass {
		count = len(n.Passes)
	}
	i, err := strconv.Atoi(digits)
	return i, err == nil && i >= 0 && i < count
}

// longestDraft is more tokens than speculative decoding checks at once.
const longestDraft = 32

// step decides the phase of a pass, for every module in it.
func (n *notes) step(i int) step {
	p := n.Passes[i]
	s := step{profile.Prefill, int(p.Batch * p.Length)}
	switch {
	case p.Length == 0: // its input is no sequence
		s.phase = profile.Unknown
	case p.Cache == nil && p.Cached == 0:
		if p.Length == 1 && i > 0 {
			s.phase = profile.Decode
		}
	case p.Cached > 0 && (p.Length == 1 || p.Length <= longestDraft && p.Logits > 1): // else a prompt goes on
		s.phase = profile.Decode
	}
	return s
}

func (n *notes) fill(p *profile.Profile, tally profile.Tally, nested *nesting) {
	m := &p.Method
	m.Source = "torch"
	m.Model = n.Model
	m.Description = n.Description
	m.Engine = n.Engine
	m.Device = n.Device
	m.Threads = n.Threads
	p.MemoryBytesPerS = n.MemoryBytesPerS
	n.fillWorkload(m)
	n.fillWeights(p)
	n.fillCache(p)
	outside := time.Duration(n.WallNs)
	var runs [2]float64 // the first and the last without the profiler
	for _, in := range nested.passes {
		outside -= nested.length(in)
		i, ok := n.index(nested.names[nested.spans[in.span].name], notedPass)
		var sum int64
		for _, run := range n.UnprofiledNs {
			ok = ok && len(run) == len(n.Passes)
			if ok {
				sum += run[i]
			}
		}
		count := len(n.UnprofiledNs)
		if ok && count > 0 {
			tally.Phase(in.phase).Pair(nested.length(in), time.Duration(sum/int64(count)))
			runs[0], runs[1] = runs[0]+float64(n.UnprofiledNs[0][i]), runs[1]+float64(n.UnprofiledNs[count-1][i])
		}
	}
	if outside >= 0 { // passes on several threads may overlap
		p.OutsideMs = new(profile.Ms(outside))
	}
	const mostSpread = 1.1 // any more is as large as the overhead that the runs are to measure
	ratio := max(runs[0], runs[1]) / min(runs[0], runs[1])
	if ratio > mostSpread {
		p.Warn(results.WarningNoisy, "Two like runs differed by %.2f times. "+
			"Both were unprofiled, so the overhead is unsure. Repeat on an idle machine.", ratio)
	}
	if !n.WarmedUp {
		p.Warn(results.WarningNoWarmUp,
			"There was no warm-up. So the first pass includes one-time costs. Pass warmup= to profile().")
	}
	switch {
	case strings.HasPrefix(n.Device, "mps"):
		p.Warn(results.WarningSynchronized,
			"Small modules look larger than they are. On MPS the profiler waits for the GPU around every module. "+
				"Go by the large ones.")
	case strings.HasPrefix(n.Device, "cuda") && m.Clock != profile.GPUClock && len(nested.launches) == 0:
		p.Warn(results.WarningHostTime, "torch.profiler saw no GPU work. "+
			"So these times are only those of launching it. Check that CUPTI is installed.")
	}
}

// fillWorkload describes a recording of one plain generation.
func (n *notes) fillWorkload(m *profile.Method) {
	for i, p := range n.Passes {
		s := n.step(i)
		if i == 0 && s.phase != profile.Prefill || i > 0 && (s.phase != profile.Decode || p.Length != 1) {
			return
		}
	}
	if len(n.Passes) > 1 {
		m.Batch = int(n.Passes[0].Batch)
		m.PromptTokens = int(n.Passes[0].Length)
		m.OutputTokens = len(n.Passes)
	}
}

func (n *notes) fillWeights(p *profile.Profile) {
	p.WeightsBytes = new(int64)
	seen := map[int64]bool{}
	for i, m := range n.Modules {
		w := profile.Weight{Name: n.rows[i].Name, Layer: n.rows[i].Layer}
		for _, t := range m.Tensors {
			if !seen[t.ID] {
				seen[t.ID], w.Bytes = true, w.Bytes+t.Bytes
			}
		}
		if w.Bytes > 0 {
			p.Weights, *p.WeightsBytes = append(p.Weights, w), *p.WeightsBytes+w.Bytes
		}
	}
}

func (n *notes) fillCache(p *profile.Profile) {
	var growth int64
	for i, pass := range n.Passes {
		var before, after profile.KVCache
		for _, c := range pass.Cache {
			capacity := c.Batch * c.Positions
			before.Add(c.Layer, c.Bytes/capacity, capacity, c.Batch*pass.Cached)
			after.Add(c.Layer, c.Bytes/capacity, capacity, c.Batch*(pass.Cached+pass.Length))
		}
		if after.BytesPerToken == 0 {
			continue
		}
		// from where the last pass ended, since drafted tokens may have been dropped
		if n.step(i).phase == profile.Decode {
			growth += after.UsedBytes - cmp.Or(p.KVCache, &before).UsedBytes
		}
		after.GrowthBytes, p.KVCache = growth, &after
	}
	if p.KVCache == nil {
		p.Warn(results.WarningNoCache, "The model showed no KV cache. "+
			"Without one, a pass of one token counts as decode, and any other as prefill. Try use_cache=True.")
	}
}
