//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/ebitengine/purego"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/profile/ggml"
	"github.com/loadtest/loadtest/internal/profile/gguf"
	"github.com/loadtest/loadtest/internal/results"
)

// session runs every pass twice, since a context's callback is fixed: once watched, and once bare for the overhead.
type session struct {
	*model
	watched, bare uintptr
	batch         batch
	watch         stopwatch
	plans         map[string][]planned
	passes        int
	tally         profile.Tally
	stored        ggml.Memory
	devices       map[uintptr]bool
	stepTokens    int
	// flash says that the graph has flash attention in it.
	flash bool
}

// Collect profiles a model. It takes over the process's thread and garbage collector, so call it once.
func Collect(req gguf.Request, say func(string)) (*profile.Profile, error) {
	runtime.LockOSThread() // OpenMP and GPU drivers keep state per thread
	debug.SetGCPercent(-1) // each pass collects for itself, off the clock
	l, err := open(req.Library)
	if err != nil {
		return nil, err
	}
	say("Loading the model")
	m, err := l.load(req)
	if err != nil {
		return nil, err
	}
	prompts, err := m.prompts(req)
	if err != nil {
		return nil, err
	}
	req.PromptTokens = len(prompts[0])
	s := &session{
		model: m, plans: map[string][]planned{}, stored: ggml.Memory{},
		devices: map[uintptr]bool{}, stepTokens: req.StepTokens,
	}
	s.batch = l.newBatch(int32(max(req.StepTokens, req.Batch)), 0, 1)
	contextTokens, pool := max(req.Context, req.PromptTokens+req.OutputTokens), l.newPool(req.Threads)
	if s.watched, err = m.context(req, contextTokens, purego.NewCallback(s.watch.observe), pool); err != nil {
		return nil, err
	}
	if s.bare, err = m.context(req, contextTokens, 0, pool); err != nil {
		return nil, err
	}

	// The warm-up pages in the weights and buffers, and shows where the modules end.
	say("Warming up")
	short := make([][]int32, len(prompts))
	for i, prompt := range prompts {
		short[i] = prompt[:1]
	}
	short[0] = prompts[0][:min(req.PromptTokens, req.StepTokens)]
	if err := s.generate(short, min(3, req.OutputTokens), func(string) {}); err != nil {
		return nil, err
	}
	asked := req.FlashAttention
	if asked != "" && s.flash != (asked == "on") {
		return nil, exit.Errorf(exit.Usage,
			"llama.cpp did not turn flash attention %s for this model and cache; leave out --flash-attn", asked)
	}
	lostShare := watchCPU(req.Threads)
	if err := s.generate(prompts, req.OutputTokens, say); err != nil {
		return nil, err
	}
	lost := lostShare()
	if err := s.repeatPrefill(prompts, say); err != nil {
		return nil, err
	}
	p, err := s.profile(req)
	const matters = 0.05
	if err == nil && lost > matters {
		p.Warn(results.WarningCPUContended, "Other work took the CPU for %s of the time. That is of the time that the "+
			"model wanted it, so its times are too long and uneven. Fewer --threads help too. Stop that work.",
			human.Percent(lost))
	}
	return p, err
}

// repeatPrefill steadies the overhead of a short prefill, which would else rest on one pair of times.
func (s *session) repeatPrefill(prompts [][]int32, say func(string)) error {
	const mostRepeats, budget = 4, 4 * time.Second
	measured := s.tally
	defer func() { s.tally = measured }()
	prefill := measured.Phase(profile.Prefill)
	say("Checking the overhead")
	for range min(mostRepeats, budget/prefill.Total) {
		if err := s.generate(prompts, 1, func(string) {}); err != nil {
			return err
		}
		prefill.Repeated(s.tally.Phase(profile.Prefill))
	}
	return nil
}

// generate starts afresh and makes so many tokens for each prompt. The first comes out of prefill.
func (s *session) generate(prompts [][]int32, tokens int, say func(string)) error {
	s.tally = profile.Tally{}
	s.clearMemory(s.memory(s.watched), true)
	s.clearMemory(s.memory(s.bare), true)
	next := make([]input, len(prompts))
	for sequence, prompt := range prompts {
		say(fmt.Sprintf("Prefill %d of %d", sequence+1, len(prompts)))
		inputs := make([]input, len(prompt))
		for i, token := range prompt {
			inputs[i] = input{token, int32(i), int32(sequence), i == len(prompt)-1}
		}
		for chunk := range slices.Chunk(inputs, s.stepTokens) {
			if err := s.pass(profile.Prefill, chunk, next); err != nil {
				return err
			}
		}
	}
	say("Decoding")
	for range tokens - 1 {
		if err := s.pass(profile.Decode, slices.Clone(next), next); err != nil {
			return err
		}
	}
	return nil
}

// pass runs and counts one step, and puts what follows it in next, by sequence.
func (s *session) pass(phase string, inputs, next []input) (err error) {
	s.batch.set(inputs)
	s.watch.reset(s.plans[phase])
	runtime.GC()
	// Whichever runs second finds the caches warmer, so they take turns.
	order := []uintptr{s.watched, s.bare}
	s.passes++
	if s.passes%2 == 0 {
		slices.Reverse(order)
	}
	took := map[uintptr]time.Duration{}
	for _, ctx := range order {
		if took[ctx], err = s.run(ctx, s.batch); err != nil {
			return err
		}
	}
	nodes, err := s.describe(s.watch.nodes)
	if err != nil {
		return s.refuse("%v", err)
	}
	parts, t := ggml.Modules(nodes), s.tally.Phase(phase)
	t.Pass(len(inputs))
	t.Total += took[s.watched]
	t.Pair(took[s.watched], took[s.bare])
	ggml.Count(t, nodes, parts, s.watch.laps)
	s.stored.Add(nodes)
	s.flash = s.flash || slices.ContainsFunc(nodes, func(n ggml.Node) bool { return n.Op == "FLASH_ATTN_EXT" })

	s.plans[phase] = nil
	for i, stop := range ggml.Stops(parts) {
		node := s.watch.nodes[i]
		s.plans[phase] = append(s.plans[phase], planned{node.op, stop})
		if stop && node.buffer != 0 {
			s.devices[s.bufferDevice(s.bufferType(node.buffer))] = true
		}
	}
	for i, in := range inputs {
		if in.wantLogits {
			token, err := s.likeliest(s.watched, i)
			if err != nil {
				return err
			}
			next[in.sequence] = input{token, in.position + 1, in.sequence, true}
		}
	}
	return nil
}

func (s *session) profile(req gguf.Request) (*profile.Profile, error) {
	description, parameters := s.description()
	cpu := s.deviceByType(cpuDevice)
	delete(s.devices, cpu)
	delete(s.devices, 0) // plain memory belongs to no device
	var devices []string
	for _, device := range append(slices.Sorted(maps.Keys(s.devices)), cpu) {
		devices = append(devices, strings.TrimSpace(s.deviceDesc(device)))
	}
	p := profile.New(profile.Method{
		Source: "gguf", Description: description, Parameters: parameters,
		FlashAttention: &s.flash, KVType: cmp.Or(req.KVType, "f16"), StepTokens: req.StepTokens,
		Engine: s.version(), Device: strings.Join(devices, " and "),
		Clock: profile.WallClock, Threads: req.Threads, GPULayers: req.GPULayers, Batch: req.Batch,
		PromptTokens: req.PromptTokens, OutputTokens: req.OutputTokens,
	})
	s.tally.Fill(p)
	prefilled, decoded := int64(req.Batch*req.PromptTokens), int64(req.Batch*(req.OutputTokens-1))
	if err := s.stored.Fill(p, int64(s.modelSize(s.ptr)), prefilled, decoded); err != nil {
		return nil, s.refuse("%v", err)
	}
	if len(s.devices) == 0 {
		p.MemoryBytesPerS = new(readSpeed(req.Threads))
		if req.GPULayers != nil && *req.GPULayers != 0 {
			p.Warn(results.WarningNoGPU,
				"--gpu-layers had no effect. This llama.cpp found no GPU, so everything ran on the CPU. "+
					"Point --llama-lib at a GPU build.")
		}
	}
	return p, nil
}
