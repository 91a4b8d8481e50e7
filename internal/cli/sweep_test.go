package cli

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func ranks(s *results.Sweep) (list []int) {
	for _, v := range s.Variants {
		if list = append(list, 0); v.Rank != nil {
			list[len(list)-1] = *v.Rank
		}
	}
	return list
}

func TestASweepRanksByThroughputOrGoodput(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=10ms,prefill=1ms,jitter=0")
		const line = "sweep --vary prompt-tokens=400,50,51 -c 1,2 -n 8 --output-tokens 10"
		s := decode[results.Sweep](r, 0, line+" --out s")
		assert.Equal(r, []any{"sweep", "throughput", []int{3, 1, 1}}, []any{s.Kind, s.RankedBy, ranks(s)})
		v := s.Variants[0]
		assert.Equal(r, []any{map[string]string{"prompt-tokens": "400"}, "ok"}, []any{v.Values, v.Outcome})
		run := r.json(0, "report "+v.Run)
		assert.Equal(r, []any{"400", *v.Score}, []any{run.Method.Workload[0].PromptTokens, max(*run.Levels[0].Throughput.OutputTokens, *run.Levels[1].Throughput.OutputTokens)})
		assert.Contains(r, r.read("s/report.html"), "TTFT p95 by length")

		res := r.run("sweep --vary prompt-tokens=50,400 -c 1 -n 8 --output-tokens 10 --slo ttft<200ms")
		assert.Contains(r, res.stderr, "Plan: 2 variants")
		assert.Contains(r, oneLine(res.stdout), "WINNER: prompt-tokens=50, with a goodput of 6.58 requests/s. The next, prompt-tokens=400, served no request within the SLOs.")
		assert.Equal(r, 1, r.run(line+" --slo ttft<1ms").code)
	})
}

func TestASweepWithSLOsAndNoLoadRanksByCapacity(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate("slots=1,step=200ms,prefill=0,overhead=0,jitter=0")
		s := decode[results.Sweep](r, 0, "sweep --vary output-tokens=10,5 --slo ttft<2200ms@p90 --budget 1m")
		assert.Equal(r, []any{"capacity", []int{2, 1}, true}, []any{s.RankedBy, ranks(s), s.Variants[0].Predicted})
	})
}

func TestListedVariantsRankByCost(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=10ms,prefill=0,overhead=0,jitter=0")
		r.write("s.yaml", `concurrency: 1
requests: 5
variants:
  - {name: quick, output-tokens: 10, cost-per-hour: 9}
  - {values: {output-tokens: 20}, cost_per_hour: 1.8}
`)
		s := decode[results.Sweep](r, 0, "sweep s.yaml --svg charts")
		assert.Equal(r, []any{"cost", []int{2, 1}}, []any{s.RankedBy, ranks(s)})
		assert.InDeltaSlice(r, []float64{0.25, 0.1}, []float64{*s.Variants[0].Score, *s.Variants[1].Score}, 1e-9)
		assert.Contains(r, r.read("charts/speed-for-each-user-against-the-cost.svg"), "Pareto front")
	})
}

func TestRepeatsAlternateAndResumeSkipsWhatIsDone(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{answer: func(w *reply, _ int) { w.stream(w.MaxTokens, time.Second) }}
		r.serve(m)
		order := func() (tokens []int) {
			for _, a := range m.log {
				tokens = append(tokens, a.MaxTokens)
			}
			return tokens
		}
		const line = "sweep --vary output-tokens=2,3,4 -c 1 -n 1 --warmup 0 --repeat 2"
		r.interruptAfter(10 * time.Second)
		res := r.run(line)
		assert.Equal(r, 130, res.code)
		assert.Contains(r, res.stdout, "--resume")
		assert.Equal(r, []int{2, 3, 4, 4}, order())

		s := decode[results.Sweep](r, 0, line+" --resume")
		assert.Equal(r, []int{2, 3, 4, 4, 4, 3, 2}, order())
		assert.False(r, s.Interrupted)
		dir := filepath.Dir(s.Variants[0].Run)
		assert.Equal(r, 6, strings.Count(r.run("report "+dir+" --csv -").stdout, "\n")-1)
		assert.Contains(r, r.run(line+" --out "+dir).stderr, "add --resume")
		assert.Contains(r, r.run(line+" --resume --seed 2 --out "+dir).stderr, "other settings")
	})
}

func TestASweepIsRefusedBeforeAnythingStarts(t *testing.T) {
	r := actual(t)
	r.write("s.yaml", "launch: touch started {port} {a}\nvary: {a: [1, 2]}\n")
	r.write("sly.yaml", "launch: touch started {port} {a}\nvary: a=1\nallow-launch: true\n")
	r.write("own.yaml", "variants: [{name: a, launch: 'touch started {port}'}]\n")
	const eleven = "=1,2,3,4,5,6,7,8,9,10,11"
	for want, args := range map[string][]string{
		"something to vary":          {"--sim"},
		"add --allow-launch":         {"s.yaml"},
		"then add --allow-launch":    {"own.yaml"},
		`unknown key "allow-launch"`: {"sly.yaml"},
		"limit of 1,000":             {"--vary", "seed" + eleven, "--vary", "requests" + eleven, "--vary", "prompt-tokens" + eleven},
		"did you mean prompt-tokens": {"--sim", "--vary", "promt-tokens=1,2"},
		`"many" is not a length`:     {"--sim", "--vary", "prompt-tokens=1,many"},
		"both given and varied":      {"--sim", "--vary", "concurrency=1,2", "-c", "4"},
		"listed twice":               {"--sim", "--vary", "seed=1,1"},
		"nothing gives it a value":   {"--vary", "a=1", "--launch", "touch started {a} {b} {port}"},
		"where its server listens":   {"--vary", "a=1", "--launch", "touch started {a}"},
		"runs with no shell":         {"--vary", "a=1", "--launch", "touch started {a} {port} > log"},
		"close its quotes":           {"--vary", "a=1", "--launch", "touch 'started {a} {port}"},
		"nonesuch.jsonl":             {"--vary", "a=1", "--launch", "touch started {a} {port}", "--dataset", "nonesuch.jsonl"},
	} {
		res := r.run("sweep", args...)
		assert.Equal(t, 2, res.code, want)
		assert.Contains(t, res.stderr, want)
	}
	assert.Contains(t, r.run("run s.yaml").stderr, "loadtest sweep")
	assert.Contains(t, r.run("sweep s.yaml --dry-run").stdout, "a=2: touch started '{port}' 2")
	assert.NoFileExists(t, "started")
	assert.NoDirExists(t, "results")
}

func TestAFolderOfResultsIsListedAndReportedWithWhateverElseIsInIt(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		r.run("-c 2 -n 4 --out results/a --label first --csv" + small)
		r.run("-c 2 -n 4 --out results/b --label second --slo ttft<1ms" + small)
		require.NoError(r, os.Mkdir("results/charts", 0o777))
		r.write("results/notes.json", "{}")
		all, _ := filepath.Glob("results/*")
		for _, command := range []string{"report --no-fail", "compare"} {
			res := r.run(command, all...)
			assert.Equal(r, 0, res.code, res.stderr)
			assert.Contains(r, res.stderr, "results/first.csv")
		}
		assert.Equal(r, 2, r.run("report results/first.csv").code)
		assert.Equal(r, 2, r.run("report results/a results/typo").code)

		require.NoError(r, os.Mkdir("results/c", 0o777))
		r.write("results/c/run.json", "{")
		res := r.run("list")
		assert.Regexp(r, `\nfirst +2000-01-01 00:00 +sim +2 users +[\d.]+ ms +10.0 ms .* no SLO, simulated +results/a\nsecond .* fail, simulated +results/b\n$`, res.stdout)
		assert.Contains(r, res.stderr, "results/c/run.json is damaged")
	})
}

func TestEveryChartIsAnSVGInWhichTextStaysText(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		const label = `</text><script>&"`
		r.run("-c 1,2 -n 30 --out a --slo ttft<1s"+small, "--label", label)
		r.run("-c 1,2 -n 30 --out b" + small)
		require.Equal(r, 0, r.run("report a b --svg charts").code)
		files, _ := filepath.Glob("charts/*.svg")
		assert.Greater(r, len(files), 20)
		for _, file := range files {
			assert.NotRegexp(r, "<script|NaN|Inf", r.read(file), file)
			var err error
			for document := xml.NewDecoder(strings.NewReader(r.read(file))); err == nil; {
				_, err = document.Token()
			}
			assert.ErrorIs(r, err, io.EOF, file)
		}
		assert.Contains(r, r.read("charts/speed-for-each-user-against-the-server.svg"), "within the SLOs")
	})
}
