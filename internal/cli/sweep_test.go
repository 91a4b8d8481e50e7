package cli

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func ranks(s *results.Sweep) (list []int) {
	for _, v := range s.Variants {
		if list = append(list, 0); v.Rank != nil {
			list[len(list)-1] = *v.Rank
		}
	}
	return list
}

// simulateEach puts several simulators behind one address, and returns each one's URL.
func (r *rig) simulateEach(specs ...string) (urls []string) {
	var servers []http.Handler
	for _, spec := range specs {
		servers = append(servers, r.simulator(spec))
	}
	return r.serveEach(servers...)
}

func (r *rig) serveEach(servers ...http.Handler) (urls []string) {
	named := map[string]http.Handler{}
	for i, server := range servers {
		name := string(rune('a' + i))
		named[name], urls = server, append(urls, testnet.URL+"/"+name)
	}
	r.serveUnder(named)
	return urls
}

func varyURL(urls []string) string { return " --vary url=" + strings.Join(urls, ",") }

func TestASweepRanksByThroughputOrGoodput(t *testing.T) {
	virtual(t, func(r *rig) {
		const shared = "step=10ms,jitter=0,prefill="
		urls := r.simulateEach(shared+"8ms", shared+"1ms", shared+"1.02ms")
		line := "sweep --prompt-tokens 50 -c 1,2 -n 8 --output-tokens 10" + varyURL(urls)
		s := decode[results.Sweep](r, 0, line+" --out s")
		assert.Equal(r, []any{"sweep", "throughput", []int{3, 1, 1}}, []any{s.Kind, s.RankedBy, ranks(s)})
		assert.Equal(r, "TIE", s.Answer.Headline.Label)
		v := s.Variants[0]
		assert.Equal(r, []any{map[string]string{"url": urls[0]}, "ok"}, []any{v.Values, v.Outcome})
		run := r.json(0, "report "+v.Run)
		assert.Equal(r, *v.Score, max(*run.Levels[0].Throughput.OutputTokens, *run.Levels[1].Throughput.OutputTokens))

		res := r.run("sweep --prompt-tokens 50 -c 1 -n 8 --output-tokens 10 --slo ttft<200ms" + varyURL(urls[:2]))
		assert.Contains(r, res.stderr, "Plan: 2 variants")
		assert.Contains(r, oneLine(res.stdout), "WINNER url="+urls[1]+", with a goodput of 6.58 requests/s No rank url="+urls[0]+": ttft<200ms@p95 was missed")
		assert.Equal(r, 1, r.run(line+" --slo ttft<1ms").code)
	})
}

func TestASweepWithSLOsAndNoLoadRanksByCapacity(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		const shared = "slots=1,prefill=0,overhead=0,jitter=0,step="
		urls := r.simulateEach(shared+"200ms", shared+"100ms")
		s := decode[results.Sweep](r, 0, "sweep --output-tokens 10 --slo ttft<2200ms@p90 --budget 1m"+varyURL(urls))
		assert.Equal(r, []any{"capacity", []int{2, 1}, true}, []any{s.RankedBy, ranks(s), s.Variants[0].Predicted})
	})
}

func TestListedVariantsRankByCost(t *testing.T) {
	virtual(t, func(r *rig) {
		const shared = "prefill=0,overhead=0,jitter=0,step="
		urls := r.simulateEach(shared+"10ms", shared+"20ms")
		r.write("s.yaml", fmt.Sprintf(`concurrency: 1
requests: 5
output-tokens: 10
variants:
  - {name: quick, url: "%s", cost-per-hour: 9}
  - {values: {url: "%s"}, cost_per_hour: 1.8}
`, urls[0], urls[1]))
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
