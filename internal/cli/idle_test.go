package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// idleInputs writes the files that the commands below name.
func idleInputs(r *rig.Rig) {
	r.ModelFile(4)
	for name, text := range map[string]string{
		"a.txt":       "one\ntwo\n",
		"trace.csv":   "timestamp_ms,input_length,output_length\n0,20,2\n1,20,2\n",
		"replay.yaml": "trace: trace.csv",
		"both.yaml":   "dataset: a.txt\nprompt-tokens: 2000",
		"class.yaml":  "classes:\n- {name: a}\n- {name: b, dataset: a.txt, prompt-tokens: 9}",
		"own.yaml":    "classes: [{name: a, model: m, url: a.invalid}, {name: b, model: n, url: b.invalid}]",
		"urls.yaml":   "classes: [{name: a, url: a.invalid, urls: [b.invalid]}]",
		"notes.yaml":  "note: [gpu=a, gpu=b]",
		"priced.yaml": "variants: [{name: a, cost-per-hour: 1}, {name: b, cost-per-hour: 2}]",
		"dry.yaml":    "dry-run: true",
		"day.yaml": "output-tokens: 2\nslo: e2e<1s\n" +
			"stages: [{name: night, rate: 5/s, duration: 2s}, {name: launch, rate: 20/s, duration: 1s}]",
	} {
		r.Write(name, text)
	}
}

// The rig's server fails the test on any request.
func TestAFlagThatWouldBeDroppedIsRefusedWithItsCause(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		idleInputs(r)
		const sweep, search = "sweep --vary seed=1,2 ", " --slo e2e<1s"
		for _, c := range [][2]string{
			{"--url a.invalid --url b.invalid", "--url: it is given twice"},
			{"--dataset a.txt --dataset b.txt", "--dataset: it is given twice"},
			{"-n 1 --requests 2", "--requests: it is given twice"},
			{"--url=", "--url: its value is empty"},
			{"--note gpu=a --note gpu=b", "--note: a key is given twice"},
			{"run notes.yaml", "notes.yaml:1: note: a key is given twice"},
			{"--header X-Team:a --header x-team=b", "--header: a name is given twice"},
			{"compare --vs b.invalid --vs-header A:a --vs-header A:b", "--vs-header: a name is given twice"},
			{"--dataset a.txt --map prompt=a --map text=b", "the role prompt is given twice"},
			{"--sim=slots=2,slots=4", `"slots" is set twice`},
			{"--sim=freeze-every=1s", "add freeze-for"},
			{"run urls.yaml", "url and urls both name"},

			{"--dataset a.txt --prompt-tokens 2000", "--prompt-tokens has no effect with --dataset"},
			{"run both.yaml", "both.yaml:2: prompt-tokens has no effect with --dataset"},
			{"run class.yaml", "class.yaml:3: prompt-tokens has no effect with --dataset"},
			{"--api embeddings --output-tokens 8", "--output-tokens has no effect on the embeddings API"},
			{`--output-tokens 8 --extra-body {"max_tokens":4}`, `--output-tokens is overruled by "max_tokens"`},
			{"--turns 1 --think-time 1s", "--think-time is the pause between turns"},
			{"--dataset a.txt --think-time 1s", "the file has no conversations"},
			{"--trace trace.csv --block-size 16", "--block-size is that of hash_ids"},
			{"--trace trace.csv --unique always", "the trace has only their lengths"},
			{"predict fit.json --trace trace.csv --too-long skip -q", "--too-long skip needs the context"},
			{"run rag --batch-size 8", "--batch-size suits the API of no class"},
			{"run own.yaml --model other", "--model has no effect, since every class has its own"},
			{"--sim --insecure", "--insecure has no effect on the simulator"},
			{"--sim --api-key-env KEY", "--api-key-env has no effect on the simulator"},
			{"--insecure", "--insecure has no effect on plain HTTP"},
			{"--url https://a.invalid --insecure --ca-cert a.pem", "--ca-cert has no effect with --insecure"},
			{"--no-save --save-text", "--save-text has no effect with --no-save"},
			{"-d 1s --min-time 1m", "--min-time is for a level without an end of its own"},
			{"--dry-run --json", "--json has no effect with --dry-run"},
			{"capacity --by concurrency --arrivals even" + search, "--arrivals shapes an open loop"},
			{sweep + "-c 2 --budget 1m", "--budget is the time of a search"},
			{sweep + "--launch-timeout 1m", "--launch-timeout is for a server that the sweep starts"},
			{sweep + "--settle" + search, "--settle does not apply to a search"},
			{"sweep --vary prompt-tokens=8,16 --dataset a.txt", "--prompt-tokens has no effect with --dataset"},
			{"sweep priced.yaml --cost-per-hour 3", "every variant has its own"},
			{"compare --vs b.invalid --min-time 1m" + search, "--min-time has no effect with --vs"},
			{"predict fit.json --rate 1 --warmup 3", "--warmup is for live measurements"},
			{"predict fit.json -d 1m" + search, "--duration does not apply to a search"},
			{"fit dry.yaml", "dry.yaml:1: dry-run is not for a fit"},
			{"profile a.json --top 3 --json", "--top shortens the tables"},

			{"run day.yaml --rate 2/s", "--rate would drop the stages of day.yaml"},
			{"run spike -c 2", "--concurrency would drop the stages of spike"},
			{"run day.yaml --trace trace.csv", "--trace would drop the stages"},
			{"run day.yaml -d 1h", "--duration cannot prolong stages, which end after 3s"},
			{"run replay.yaml --rate 2/s", "--rate would drop the trace of replay.yaml"},
			{"predict fit.json day.yaml --target-rate 40/s", "--target-rate would drop the stages of day.yaml"},
			{"predict fit.json day.yaml --by rate", "--by would drop the stages"},
			{"predict fit.json day.yaml --rate 2/s", "--rate would drop the stages"},
			{"sweep day.yaml --vary rate=1,2", "--rate would drop the stages"},
			{"sweep day.yaml --vary seed=1,2 --by rate", "--by would drop the stages"},
			{"sweep day.yaml --vary duration=1s,2s", "--duration would give each variant another part"},
			{"compare day.yaml --vs b.invalid -c 2", "--concurrency would drop the stages"},
		} {
			res := r.Run(c[0])
			assert.Equal(r, 2, res.Code, c[0])
			assert.Contains(r, res.Stderr, c[1], c[0])
			assert.Equal(r, 1, strings.Count(res.Stderr, "\n"), res.Stderr)
		}
		saved, _ := filepath.Glob("results/*")
		assert.Empty(r, saved)
	})
}

func TestAFlagThatSomethingUsesIsTaken(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		idleInputs(r)
		r.Write("half.yaml", "classes: [{name: a}, {name: b, dataset: a.txt, api: embeddings}]")
		for _, line := range []string{
			"run half.yaml --prompt-tokens 9 --output-tokens 9 --batch-size 2",
			`--dataset a.txt --turns 2 --tools {"name":"f"} --prompt-tokens 9`,
			"--insecure --metrics-url https://a.invalid/metrics",
			"run own.yaml --url a.invalid --header A:b",
			"--no-save --save-text=false",
			"--note a=1 --note b=2 --header A:1 --header B:2 -c 1 -c 2 --slo e2e<1s --slo ttft<1s",
			"run replay.yaml --trace trace.csv --speed 2",
			"sweep --vary api=embeddings,chat --output-tokens 9",
		} {
			res := r.Run(line, "--dry-run")
			assert.Equal(r, 0, res.Code, line)
			assert.NotContains(r, res.Stderr, "does not use", line)
		}
	})
}

func TestAFlagStillOverridesAKeyOfTheSameName(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("a.yaml", "rate: 1/s\nnote: {gpu: a, os: b}\nheader: {X-Team: a}\nurl: "+testnet.URL+"/other")
		run := r.JSON(0, "run a.yaml -c 1 -n 1 --note gpu=c --header X-Team:d --url "+testnet.URL)
		assert.Equal(r, map[string]string{"gpu": "c", "os": "b"}, run.Method.Notes)
		assert.Equal(r, []string{"d"}, m.Log[0].Headers["X-Team"])
		assert.Equal(r, results.Closed, run.Levels[0].Load.Mode)
	})
}

func TestWhatIsLeftOutOfAScenarioIsNamed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		idleInputs(r)
		r.Simulate("quick")
		const unused = " has keys that this command does not use: "
		const cut = "day.yaml has stages that --duration or --requests cuts short or leaves out: "
		for line, want := range map[string]string{
			"run chat --dataset a.txt --dry-run":     "chat" + unused + "prompt-tokens.",
			"capacity day.yaml --dry-run":            "day.yaml" + unused + "stages.",
			"capacity chat --dry-run":                "chat" + unused + "rate, duration.",
			"fit day.yaml --budget 1ms":              "day.yaml" + unused + "stages, slo.",
			"run day.yaml -d 2s":                     cut + "launch.",
			"predict fit.json day.yaml -n 5":         cut + "night, launch.",
			"sweep day.yaml --vary seed=1,2 -d 2.5s": cut + "launch.",
		} {
			res := r.Run(line, "--quiet")
			assert.NotEqual(r, 2, res.Code, res.Stderr)
			assert.Equal(r, want, strings.Split(res.Stderr, "\n")[0], line)
		}
	})
}

func TestTheStagesOfABuiltInScenarioDoNotGiveWayToAnSLO(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.ModelFile(64)
		run := r.JSON(0, "predict fit.json spike --slo e2e<1m --no-save")
		require.Nil(r, run.Capacity)
		assert.Len(r, run.Levels[0].Stages, 4)
	})
}
