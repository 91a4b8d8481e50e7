package trace

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/profile"
)

// events builds a trace. Its times are in milliseconds.
type events struct {
	list     []string
	launches int
}

func (e *events) add(category, name string, start, took float64, args string) {
	e.list = append(e.list, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":1,"tid":1,"ts":%f,"dur":%f,"args":{%s}}`,
		category, name, 1.7e15+start*1000, took*1000, args))
}

func (e *events) step(name string, start, took float64) {
	e.add("user_annotation", name, start, took, "")
}

func (e *events) module(name string, start, took float64) {
	e.add("python_function", modulePrefix+name, start, took, "")
}

// launch starts kernels, which run one after another long after it has returned. Without a call, none is in the trace.
func (e *events) launch(category, call string, at float64, kernel string, took ...float64) {
	e.launches++
	args := fmt.Sprintf(`"correlation":%d`, e.launches)
	if call != "" {
		e.add(category, call, at, 0.01, args)
	}
	start := 1000 + 20*float64(e.launches)
	for _, t := range took {
		e.add("kernel", kernel, start, t, args)
		start += t
	}
}

func (e *events) kernel(at, took float64) {
	e.launch("cuda_runtime", "cudaLaunchKernel", at, "gemm", took)
}

// text shuffles the events, as nothing may depend on their order.
func (e *events) text(beside string) string {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(e.list), func(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] })
	return `{"traceEvents":[` + strings.Join(e.list, ",\n") + `]` + beside + `}`
}

func (e *events) profile(t *testing.T, beside string) *profile.Profile {
	p, err := read(t.Context(), strings.NewReader(e.text(beside)), usualLimits)
	require.NoError(t, err)
	return p
}

func times(ph *profile.Phase) map[string]float64 {
	byName := map[string]float64{}
	for _, m := range ph.Modules {
		byName[m.Name+" "+m.Kind] = m.TotalMs
	}
	return byName
}

func codes(p *profile.Profile) (list []string) {
	for _, w := range p.Warnings {
		list = append(list, string(w.Code))
	}
	return list
}

// served has a step of each phase, and GPU work of each sort.
func served() *events {
	e := new(events)
	for i, name := range []string{"execute_context_2(100)_generation_0(0)", "execute_context_1(7)_generation_3(3)"} {
		at := float64(10 * i)
		e.step(name, at, 9)
		e.module("LlamaDecoderLayer_0", at+1, 5)
		e.module("LlamaMLP_0", at+2, 3)
		e.module("Linear_4", at+3, 1)
		e.launch("cuda_driver", "cuLaunchKernel", at+3.5, "gemm", 8)
		e.kernel(at+4.5, 1)
		e.module("LogitsProcessor_0", at+7, 1)
		e.kernel(at+7.5, 1)
	}
	e.step("execute_context_0(0)_generation_4(4)", 20, 9)
	e.module("LlamaForCausalLM_0", 21, 5)
	e.launch("cuda_runtime", "cudaGraphLaunch", 22, "void flash_fwd_kernel", 2, 4)
	e.step("execute_context_0(0)_generation_0(0)", 30, 1)
	e.kernel(40, 3)
	e.launch("", "", 0, "rms_norm", 1)
	return e
}

func TestGPUWorkBelongsToWhatLaunchedIt(t *testing.T) {
	p := served().profile(t, `,"deviceProperties":[{"name":"H100"}]`)
	assert.Equal(t, profile.Method{Source: "trace", Device: "H100", Clock: profile.GPUClock}, p.Method)
	for name, tokens := range map[string]int{profile.Prefill: 100, profile.Mixed: 10} {
		ph := p.Phase(name)
		assert.Equal(t, map[string]float64{
			"LlamaDecoderLayer_0/LlamaMLP_0/Linear_4 mlp": 8,
			"LlamaDecoderLayer_0/LlamaMLP_0 mlp":          1, "LogitsProcessor_0 output_head": 1,
		}, times(ph))
		assert.Equal(t, []any{1, tokens, 10.0, 1.0, 9.0, 31.0}, []any{
			ph.Passes, *ph.Tokens, ph.TotalMs, ph.Attributed, *ph.HostMs, *ph.GPUIdleMs,
		})
		assert.Equal(t, 9.0, ph.Layers[0].TotalMs)
	}
	decode, unknown := p.Phase(profile.Decode), p.Phase(profile.Unknown)
	assert.Equal(t, map[string]float64{"flash_fwd_kernel attention": 6}, times(decode))
	assert.Equal(t, []any{1, 1.5, 0.0}, []any{decode.Passes, *decode.MsPerToken, decode.Attributed})
	assert.Equal(t, map[string]float64{"gemm matmul": 3, "rms_norm norm": 1}, times(unknown))
	assert.Nil(t, unknown.MsPerPass)
	assert.InDelta(t, 20.0/30, p.Attributed, 1e-9)
	assert.Equal(t, []string{"cuda_graphs", "no_launch"}, codes(p))
}

func TestStepNames(t *testing.T) {
	for name, want := range map[string]step{
		"execute_context_2(6144)_generation_3(3)":                             {profile.Mixed, 6147},
		"execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk9sqsq32)": {profile.Decode, 32},
		"step[EXTEND bs=15 toks=15360]":                                       {profile.Prefill, 15360},
		"step[DECODE bs=32]":                                                  {profile.Decode, 32},
		"step[MIXED bs=2]":                                                    {profile.Mixed, 0},
		"step[TARGET_VERIFY bs=2]":                                            {profile.Decode, 0},
		"step[IDLE bs=0]":                                                     {profile.Unknown, 0},
	} {
		got, ok := serverStep(name)
		assert.True(t, ok, name)
		assert.Equal(t, want, got, name)
	}
}

func TestAStepInsideAStepIsNoSecondPass(t *testing.T) {
	e := new(events)
	e.step("execute_context_0(0)_generation_4(4)", 0, 9)
	e.step("step[DECODE bs=4]", 1, 5)
	e.kernel(2, 1)
	p := e.profile(t, "")
	assert.Equal(t, []int{1, 4}, []int{p.Phases[0].Passes, *p.Phases[0].Tokens})
	assert.Equal(t, []string{"no_modules"}, codes(p))
}

func TestWithoutAGPUAModuleHasItsOwnWallTime(t *testing.T) {
	e := new(events)
	e.module("GPT2LMHeadModel_0", 0, 40)
	e.module("Linear_0", 20, 20)
	e.module("GPT2Model_0", 0.5, 19)
	e.module("GPT2Block_0", 1, 18)
	e.module("LayerNorm_0", 2, 3)
	e.module("GPT2MLP_0", 9, 11) // outlasts its caller
	p := e.profile(t, "")
	ph, path := p.Phase(profile.Unknown), "GPT2LMHeadModel_0/GPT2Model_0/GPT2Block_0"
	assert.Equal(t, map[string]float64{
		path + " other": 5, path + "/LayerNorm_0 norm": 3, path + "/GPT2MLP_0 mlp": 10,
		"GPT2LMHeadModel_0/Linear_0 output_head": 20,
	}, times(ph))
	assert.Equal(t, []any{1, 40.0, 0.95}, []any{ph.Passes, ph.TotalMs, ph.Attributed},
		"the model's and its backbone's own time is not attributed")
	assert.Equal(t, []string{"no_steps"}, codes(p))
}

const recorded = `,"loadtest":{"format":1,"device":"cuda","warmed_up":true,"wall_ns":35000000,
	"unprofiled_ns":[[8000000,10000000,10000000]],
"modules":[{"name":"","type":"Net"},
	{"name":"embed","type":"Embedding","tensors":[{"id":1,"bytes":4000,"dimensions":2}]},
	{"name":"lm_head","type":"Linear","tensors":[{"id":1,"bytes":4000,"dimensions":2}]}],
"passes":[{"batch":2,"length":1,"cached":0,"logits":1,"cache":[{"layer":0,"bytes":640,"batch":2,"positions":10}]},
	{"batch":2,"length":1,"cached":1,"logits":1,
	 "cache":[{"layer":0,"bytes":640,"batch":2,"positions":10}]},
	{"batch":2,"length":1,"cached":2,"logits":1,"cache":[{"layer":0,"bytes":640,"batch":2,"positions":10}]}]}`

func TestARecordingOnAGPU(t *testing.T) {
	e := new(events)
	for i := range 3 {
		at := float64(10 * i)
		e.step(fmt.Sprint(notedPass, i), at, 10)
		e.step(notedModule+"0", at, 9)
		e.step(notedModule+"2", at+1, 1)
		e.kernel(at+1.5, 2)
	}
	p := e.profile(t, recorded)
	prefill, decode := p.Phase(profile.Prefill), p.Phase(profile.Decode)
	assert.Equal(t, map[string]float64{"lm_head output_head": 2},
		times(prefill), "a prompt of one token is still prefill")
	assert.Equal(t, []any{2, 1.0, 2e6}, []any{decode.Modules[0].Calls, *decode.MsPerToken, *decode.BytesPerS})
	assert.Equal(t, []float64{1.25, 1, 5}, []float64{*prefill.Overhead, *decode.Overhead, *p.OutsideMs})
	assert.Equal(t, int64(4000), *p.WeightsBytes, "a tied weight counts once")
	assert.Equal(t, &profile.KVCache{
		BytesPerToken: 32, GrowthBytes: 128, UsedBytes: 192,
		ReservedBytes: 640, Layers: []profile.KVLayer{{BytesPerToken: 32}},
	}, p.KVCache)
	assert.Equal(t, []int{2, 1, 3}, []int{p.Method.Batch, p.Method.PromptTokens, p.Method.OutputTokens})
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func readFile(t *testing.T, content string) (*profile.Profile, error) {
	path := filepath.Join(t.TempDir(), "rank0.pt.trace.json.gz")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
	return Read(t.Context(), path)
}

func TestEachFormOfATraceGivesTheSameProfile(t *testing.T) {
	e := served()
	text := e.text("")
	want, err := readFile(t, text)
	require.NoError(t, err)
	assert.Equal(t, "rank0", want.Label)
	for _, form := range []string{
		zipped(text), "\ufeff" + text + "\r\n", "[" + strings.Join(e.list, ",") + "]",
		strings.ReplaceAll(text, `"correlation":1}`, `"correlation":1.0}`),
	} {
		got, err := readFile(t, form)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	text := served().text("")
	launch := `{"ph":"X","cat":"cuda_runtime","name":"l","pid":%d,"tid":1,"ts":1,"args":{"correlation":5}}`
	for content, want := range map[string]string{
		"":                                 "not a torch.profiler trace",
		"GGUF\x03":                         "not a torch.profiler trace",
		`{"kind":"profile"}`:               "not a torch.profiler trace",
		`[{"timestamp":1}]`:                "not a torch.profiler trace",
		`{"traceEvents":[]}`:               "neither GPU work nor calls of modules",
		zipped(text)[:200]:                 "cut short",
		zipped(text)[:len(zipped(text))-4]: "cut short",
		text + text:                        "more follows the end",
		`{"loadtest":{"format":2}}`:        "install a newer loadtest",
		`[{"ph":"X","cat":"kernel","name":"k","ts":1,"dur":-5}]`: "impossible ts or dur",
		fmt.Sprintf("["+launch+","+launch+"]", 1, 2):             "name one rank's trace",
	} {
		_, err := readFile(t, content)
		assert.ErrorContains(t, err, want, "%.60q", content)
	}
	for end := 1; end < len(text); end += 13 {
		_, err := readFile(t, text[:end])
		require.ErrorContains(t, err, "cut short", "at byte %d", end)
	}
}

func TestAnOversizedTraceIsRefused(t *testing.T) {
	text := served().text(`,"other":"` + strings.Repeat("x", 300_000) + `"`)
	for l, want := range map[limits]string{
		{10, 1 << 20, 1 << 20}: "over 10 modules", {100, 1 << 16, 1 << 20}: "one value",
		{100, 1 << 20, 500}: "different names",
	} {
		_, err := read(t.Context(), strings.NewReader(text), l)
		assert.ErrorContains(t, err, "is too large")
		assert.ErrorContains(t, err, want)
	}
}

func TestReadingStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := read(ctx, strings.NewReader(served().text("")), usualLimits)
	assert.ErrorIs(t, err, context.Canceled)
}

func FuzzRead(f *testing.F) {
	f.Add(served().text(""))
	f.Add(`{"traceEvents":[{"ph":"X","cat":"user_annotation","name":"loadtest.pass:1","ts":0,"dur":9},` +
		`{"ph":"X","cat":"user_annotation","name":"loadtest.module:2","ts":1,"dur":5}]` + recorded + `}`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := read(t.Context(), strings.NewReader(text), usualLimits)
		if err != nil {
			return
		}
		for _, ph := range p.Phases {
			sum := ph.UnattributedMs
			for _, m := range ph.Modules {
				require.Positive(t, m.TotalMs)
				sum += m.TotalMs
			}
			require.InEpsilon(t, ph.TotalMs, sum, 1e-9)
			require.LessOrEqual(t, ph.Attributed, 1.0)
		}
	})
}

// BenchmarkRead is mostly Python frames, as a trace with stacks is.
func BenchmarkRead(b *testing.B) {
	e := new(events)
	for i := range 20_000 {
		e.module(fmt.Sprint("Linear_", i%200), float64(i), 0.9)
		e.kernel(float64(i)+0.5, 0.1)
		for range 10 {
			e.add("python_function", "torch/nn/modules/module.py(1779): _call_impl",
				float64(i), 0.1, `"Python id":5,"Python parent id":4`)
		}
	}
	text := e.text("")
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, err := read(b.Context(), strings.NewReader(text), usualLimits)
		require.NoError(b, err)
	}
}
