package profile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A profile that the first release saved. Never make it again: every later release must open this one.
var firstProfile, _ = filepath.Abs("testdata/format1.json")

// withProfile puts the saved profile in the test's folder as p.json, with pairs of texts replaced.
func withProfile(t *testing.T, replaced ...string) *rig.Rig {
	r := rig.Actual(t)
	saved, err := os.ReadFile(firstProfile)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("p.json", []byte(strings.NewReplacer(replaced...).Replace(string(saved))), 0o666))
	require.NoError(t, os.WriteFile("t.json", []byte(`{"traceEvents":[
		{"ph":"X","cat":"user_annotation","name":"step[DECODE bs=4]","pid":1,"tid":1,"ts":0,"dur":900},
		{"ph":"X","cat":"cuda_runtime","name":"cudaGraphLaunch","pid":1,"tid":1,"ts":10,"dur":5,
			"args":{"correlation":1}},
		{"ph":"X","cat":"kernel","name":"gemm_`+strings.Repeat("long", 50)+
		`","ts":2000,"dur":8000,"args":{"correlation":1}}]}`), 0o666))
	return r
}

func TestAProfileOfFormat1Opens(t *testing.T) {
	r := withProfile(t)
	res := r.Run("profile p.json --top 3")
	require.Zero(t, res.Code, res.Stderr)
	for _, want := range []string{
		"tiny: llama F16, AMD EPYC, 1 thread",
		"PREFILL Time 30.0 ms in 1 pass for 16 tokens: 1.88 ms per token",
		"94.0% attributed to modules; overhead 1.06×",
		"10% of the 30.2 GB/s of a plain read of memory: their modules are bound by compute",
		"blk.*.ffn_down MUL_MAT f16 32 4.24 14.6% 1.5 MiB 2.97",
		"blk.1.ffn_gate MUL_MAT f16 8 1.11 3.8% 384 KiB 2.83 and 58 more",
		"3 3.56 11.9% 5.38 18.6% 1.63 MiB 1 KiB",
		"4 KiB (4,096 bytes) per token; decode added 32 KiB 96 KiB used of 1 MiB reserved",
	} {
		assert.Contains(t, rig.OneLine(res.Stdout), want)
	}
	saved, err := os.ReadFile("p.json")
	require.NoError(t, err)
	var was any
	require.NoError(t, json.Unmarshal(saved, &was))
	rig.Keeps(t, "profile", was, *rig.Decode[any](r, 0, "profile p.json"))
}

func TestProfilesSideBySide(t *testing.T) {
	r := withProfile(t)
	res := r.Run("profile p.json --trace t.json --label cpu --label gpu --html both.html --verbose")
	require.Zero(t, res.Code, res.Stderr)
	assert.Contains(t, res.Stderr, "cuda_graphs in gpu")
	assert.Contains(t, rig.OneLine(res.Stderr), "SGLang with --disable-decode-cuda-graph --disable-prefill-cuda-graph")
	for _, want := range []string{
		"Decode ms/token ms/pass Attention MLP Head Attributed Overhead cpu 3.62 3.62 30.3% 43.6% 18.1% 94.0% 1.06× " +
			"gpu 2.00 8.00 - - - 0.0% -",
		"KV reserved cpu 10.5 MiB 4 KiB 32 KiB 96 KiB 1 MiB gpu - - - - -",
		"also differ in clock, device",
	} {
		assert.Contains(t, rig.OneLine(res.Stdout), want)
	}
	for line := range strings.SplitSeq(res.Stdout, "\n") {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 80, line)
	}
	assert.FileExists(t, "both.html")

	require.NoError(t, os.WriteFile("set.json", []byte(r.Run("profile p.json p.json --json").Stdout), 0o666))
	set := rig.Decode[struct{ Profiles []profile.Profile }](r, 0, "profile set.json")
	assert.Equal(t, []string{"tiny", "tiny (2)"}, []string{set.Profiles[0].Label, set.Profiles[1].Label})
}

func TestATraceWithNoPhasesIsCalledTheWholeTrace(t *testing.T) {
	r := withProfile(t)
	r.Write("t.json", strings.Replace(r.Read("t.json"), "step[DECODE bs=4]", "other", 1))
	res := r.Run("profile --trace t.json --html t.html")
	require.Zero(t, res.Code, res.Stderr)
	assert.Contains(t, res.Stdout, "WHOLE TRACE")
	assert.Contains(t, r.Read("t.html"), "Whole trace</span><b>8.00 ms</b>")
	assert.Contains(t, r.Read("t.html"), `{"name":"whole trace"`)
}

func TestAProfilesTextStaysText(t *testing.T) {
	const markup = `</script><img src=x>\u001b[2J`
	r := withProfile(t, "tiny", markup, "ffn_up", markup, "MUL_MAT", markup, `"mlp"`, `"\"`+markup+`"`, "EPYC", markup)
	res := r.Run("profile p.json p.json --html p.html")
	require.Zero(t, res.Code, res.Stderr)
	page, err := os.ReadFile("p.html")
	require.NoError(t, err)
	assert.Contains(t, string(page), "&lt;img src=x&gt;")
	assert.NotContains(t, string(page), "<img")
	assert.NotContains(t, res.Stdout+string(page), "\x1b")
}

func TestProfileRefusesBadInput(t *testing.T) {
	for _, c := range []struct{ line, old, changed, want string }{
		{line: "", want: "name what to profile"},
		{line: "p.json --threads 2", want: "--threads only applies to --model"},
		{line: "--model m --prompt hi --prompt-tokens 4", want: "choose one"},
		{line: "--model m --prompt=", want: "--prompt: its value is empty"},
		{line: "--model m --batch 1,0", want: `"0" is not a whole number from 1 to 256`},
		{line: "--model t.json", want: "not a GGUF file"},
		{line: "--trace p.json", want: "not a torch.profiler trace"},
		{line: "--trace absent", want: "check the path"},
		{line: "t.json", want: "a trace after --trace"},
		{line: "p.json --html p.json", want: "does not end in .html"},
		{line: "p.json --html absent/p.html", want: "there is no folder"},
		{line: "p.json --label a --label b", want: "give one for each"},
		{"p.json", `"format":1,"label":"tiny"`, `"format":2,"label":7`,
			"has format 2, and this loadtest reads up to 1; install a newer one"},
		{"p.json", `"weights":[`, `"weights":`, "cut short"},
		{"p.json", `"name":"decode"`, `"name":"prefill"`, "unknown or repeated"},
		{"p.json", `"total_ms":`, `"total_ms":-`, "impossible"},
	} {
		res := withProfile(t, c.old, c.changed).Run("profile " + c.line)
		assert.Equal(t, 2, res.Code, c.line)
		assert.Contains(t, res.Stderr, c.want)
		assert.Empty(t, res.Stdout)
	}
}
