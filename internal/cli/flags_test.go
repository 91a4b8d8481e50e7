package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/cli"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// These tests walk the commands' own tables of flags, so a new flag fails them until it has been thought about.

// flagsOf has each command's flags, by its name. That of the root is empty.
func flagsOf() map[string]*pflag.FlagSet {
	root := (&cli.App{Getenv: func(string) string { return "" }}).Commands()
	all := map[string]*pflag.FlagSet{}
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		all[strings.TrimSpace(strings.TrimPrefix(cmd.CommandPath(), "loadtest"))] = cmd.Flags()
	}
	return all
}

// samples has a value for each flag that has no default to take. It is not the default, and bites in a brief run.
var samples = strings.Fields(`
	concurrency=3 rate=7/s requests=3 duration=30ms max-rate=1/s stagger=70ms server-profile=1s
	prompt-tokens=40 output-tokens=3 prefix-tokens=30 prefixes=3 turns=3 think-time=2s dataset=rows.csv column=other
	map=prompt=other time-unit=us block-size=8 encoding=windows-1250 media-dir=. unique=always batch-size=2 images=2
	image-size=8x8 json-schema={"type":"string"} tools={"name":"g"} tool-choice=required abandon=100%@1ms slo=e2e<1ms
	audio-seconds=2 voice=ann
	trace=trace.csv scale=2 sessions=2 max-pause=100us shrink=2 speed=2 window=..1s too-long=skip context=32
	url=other.invalid urls=a.invalid,b.invalid session-header=X-Session sim=quick model=other api=completions
	api-key-env=KEY header=X-Team:a extra-body={"top_k":1} ignore-eos=false timeout=1ms ca-cert=none.pem http=2
	metrics-url=server.invalid/other arrivals=even warmup=2 grace=0 min-time=1ms max-in-flight=1 seed=7 repeat=2
	shard=0/2 start-at=2000-01-01T00:01:00Z csv=a.csv html=a.html junit=a.xml requests-csv=b.csv hdr-log=a.hlog svg=a
	prometheus-listen=0 label=a note=a=b cost-per-hour=2 chain=5 out=a long-tokens=99 by=concurrency budget=1s
	target-rate=900/s replicas=3 headroom=90% launch=a vary=seed=1,2 launch-timeout=1s
	total-budget=1h exclude=timeout=1m threshold=50% metric=ttft router=session slo-window=1s start-time=1s
	api-key-command=none api-key-ttl=1s aws-sigv4=bedrock vs-api-key-command=none vs-aws-sigv4=bedrock
	vs=b.invalid vs-model=other vs-api-key-env=KEY vs-header=X-Team:a
	prompt=a batch=2 threads=2 ubatch-size=2 flash-attn=on cache-type=f16 gpu-layers=1 llama-lib=a top=1
	max-outage=1m from=1ms to=1ms`)

func sample(t testing.TB, f *pflag.Flag) string {
	i := slices.IndexFunc(samples, func(s string) bool { return strings.HasPrefix(s, f.Name+"=") })
	if i >= 0 {
		return "--" + samples[i]
	} else if f.Value.Type() == "bool" {
		return "--" + f.Name
	}
	require.NotContains(t, []string{"", "[]"}, f.DefValue, "add a sample of --%s", f.Name)
	return "--" + f.Name + "=" + f.DefValue
}

func TestEveryFlagTakesOneValueOrAddsUp(t *testing.T) {
	repeatable := strings.Fields(`
		concurrency rate scale sessions replicas slo urls header note map metrics-url vary exclude metric vs-header`)
	ofProfile := strings.Fields(`model trace label batch threads ubatch-size flash-attn cache-type`)
	rig.Virtual(t, func(r *rig.Rig) {
		for command, flags := range flagsOf() {
			flags.VisitAll(func(f *pflag.Flag) {
				// Were a line accepted, the unknown flag would still keep it from running.
				res := r.Run(command, "--"+f.Name+"=", "--unknown")
				assert.Contains(r, res.Stderr, "--"+f.Name+": its value is empty", command)

				adds := slices.Contains(repeatable, f.Name) ||
					command == "profile" && slices.Contains(ofProfile, f.Name)
				require.Equal(r, adds, scenario.Repeatable(f), "%s --%s", command, f.Name)
				if !adds {
					res = r.Run(command, sample(r, f), sample(r, f), "--unknown")
					assert.Equal(r, 2, res.Code)
					assert.Contains(r, res.Stderr, "--"+f.Name+": it is given twice", command)
				}
			})
		}
	})
}

// outcome runs a command in a new folder, and returns all that it sent, printed and wrote, less what is random.
func outcome(t *testing.T, saved fs.FS, line string, more ...string) (code int, seen string) {
	rig.Virtual(t, func(r *rig.Rig) {
		require.NoError(r, os.CopyFS(".", saved))
		r.Env["KEY"] = "a-key-of-some-length"
		var mu sync.Mutex
		var log []string
		server := r.Simulator("jitter=0,context=256")
		r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			req.Body = io.NopCloser(bytes.NewReader(body))
			headers := slices.Sorted(maps.Keys(req.Header))
			mu.Lock()
			log = append(log, fmt.Sprintln(time.Now().UnixMicro(), req.Host, req.URL, headers, shapeOf(body)))
			mu.Unlock()
			server.ServeHTTP(w, req)
		}))
		res := r.Run(line, more...)
		mu.Lock()
		defer mu.Unlock()
		slices.Sort(log)
		require.NoError(r, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
			log = append(log, path)
			if strings.Contains(filepath.Ext(path), "json") {
				log = append(log, onlySaved.FindAllString(r.Read(path), 1)...)
			}
			return err
		}))
		code, seen = res.Code, fmt.Sprint(res.Code, log, echo.ReplaceAllString(res.Stdout, ""), res.Stderr)
	})
	return code, seen
}

// outcomesByItself gives what a line does with no further flag. That must repeat, or any flag would seem to change it.
func outcomesByItself(t *testing.T, saved fs.FS, line string) (outcomes []string) {
	allowed := 1
	if strings.HasPrefix(line, "capacity") {
		allowed = 2 // a user does not wait for the verdict that ends a trial, and so may send one more request
	}
	for range allowed + 1 {
		code, seen := outcome(t, saved, line)
		require.NotEqual(t, 2, code, seen)
		if !slices.Contains(outcomes, seen) {
			outcomes = append(outcomes, seen)
		}
	}
	require.LessOrEqual(t, len(outcomes), allowed, "by itself, %s must do the same each time: %q", line, outcomes)
	return outcomes
}

// shapeOf is a request's body with its random texts counted in words, and its images in bytes.
func shapeOf(body []byte) []string {
	parts := strings.Split(string(body), `"`)
	for i, part := range parts {
		if strings.Contains(part, " ") {
			parts[i] = fmt.Sprint(strings.Count(part, " "))
		} else if strings.Contains(part, "base64,") {
			parts[i] = fmt.Sprint(len(part))
		}
	}
	return parts
}

var (
	// echo is the lines of a report that only repeat the settings.
	echo = regexp.MustCompile(`(?m)^(Repeat|Workload|Method) .*\n( +.*\n)*`)
	// onlySaved is what some flags add to a saved run, and a sweep does not print.
	onlySaved = regexp.MustCompile(`"reply"|"a": "b"|"cost": \{|chains of`)
)

// flagInputs makes the files that the commands below name.
func flagInputs(t *testing.T) (saved fs.FS) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("rows.csv", "prompt,other,model\nask,Ąsk,m1\nmore,words,m2\n")
		r.Write("trace.csv", "timestamp_ms,input_length,output_length\n0,20,2\n1,300,2\n2,20,2\n")
		r.Write("stages.yaml",
			"stages: [{rate: 20/s, duration: 100ms}, {rate: 50/s, duration: 100ms}]\noutput-tokens: 2")
		r.Write("mix.yaml", "requests: 6\nclasses: [{name: a, output-tokens: 2}, {name: b, api: embeddings}]")
		r.ModelFile(4)
		r.Simulate("jitter=0")
		require.Equal(r, 0, r.Run("-c 2 -n 4 --output-tokens 2 --slo e2e<1us --no-fail --out one").Code)
		dir, _ := os.Getwd()
		saved = os.DirFS(dir)
	})
	return saved
}

// latent flags are heeded, though a brief run on a healthy server need not show it.
const latent = `timeout grace max-in-flight max-outage context requests duration min-time ` + // bounds
	`no-fail force resume allow-launch media-dir ` + // permissions
	`seed encoding quiet `

// untried flags would leave virtual time, for a socket or a program. Their own tests use them.
const untried = `sim prometheus-listen launch api-key-command vs-api-key-command aws-sigv4 vs-aws-sigv4 `

func TestEveryFlagChangesSomethingOrIsRefused(t *testing.T) {
	rig.SkipIfShort(t)
	saved, all := flagInputs(t), flagsOf()
	const brief = " --warmup 0 --no-save --output-tokens 2"
	const agent = ` --turns 2 --prefix-tokens 9 --images 1 --image-size 4x4 --tools {"name":"f"}`
	// Beside each line are the flags that it heeds in a way that it cannot show.
	for line, hidden := range map[string]string{
		"-c 2 -n 4 --output-tokens 2":                             "",
		"--rate 50/s -n 4 --slo e2e<1s" + brief:                   "",
		"-c 2 -n 4 --dataset rows.csv" + brief:                    "",
		"--trace trace.csv" + brief:                               "column",    // a file of lengths needs no text
		"-c 2 -n 4 --url " + testnet.URL + "/v1/rerank --no-save": "exact-url", // the URL is whole already
		"-c 2 -n 4" + agent + brief:                               "prefixes",  // only their words differ
		"run stages.yaml --no-save":                               "",
		"run mix.yaml -c 2 --no-save":                             "",
		"probe -n 1":                                              "",
		"capacity --slo e2e<1us --by concurrency" + brief:         "target-rate budget", // no load meets it
		"sweep --vary timeout=1m -c 2 -n 4 --output-tokens 2":     "",
		"compare --vs other.invalid -c 2 -n 4" + brief:            "verbose",
		"compare one one":                                         "verbose", // it adds the method
		"report one":                                              "",
		"list one":                                                "",
		// These describe the workload, so that the prediction compares with a measurement. Here a prompt takes no time.
		"predict fit.json --rate 5/s -n 20 --no-save --output-tokens 4": "api ignore-eos json-schema prompt-tokens",
		// So do these, and a steady load starts no replica.
		"plan fit.json --rate 90/s -d 2s --slo e2e<50ms --output-tokens 4": "api ignore-eos json-schema no-stream " +
			"prompt-tokens start-time",
	} {
		command, _, _ := strings.Cut(line, " ")
		if command[0] == '-' {
			command = ""
		}
		plain := outcomesByItself(t, saved, line)
		all[command].VisitAll(func(f *pflag.Flag) {
			if f.Hidden && !slices.Contains(strings.Fields(untried), f.Name) {
				code, _ := outcome(t, saved, line, sample(t, f))
				assert.Equal(t, 2, code, "%s takes --%s, so its help should list it", line, f.Name)
				return
			}
			if slices.Contains(strings.Fields(latent+untried+hidden), f.Name) {
				return
			}
			_, seen := outcome(t, saved, line, sample(t, f))
			if slices.Contains(plain, seen) {
				t.Errorf("%s is dropped by %s", sample(t, f), line)
			}
		})
	}
}

// These commands are too slow to run once for each flag, or need a model's file. So each lists the flags that it uses.
func TestTheSlowCommandsRefuseEveryFlagThatTheyDoNotUse(t *testing.T) {
	all := flagsOf()
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("levels.csv", "")
		for line, used := range map[string]string{
			"fit": `out budget max-in-flight json quiet verbose url sim model api api-key-env header extra-body
				ignore-eos timeout http exact-url api-key-command aws-sigv4
				prompt-tokens output-tokens prefix-tokens turns dataset tools trace context session-header
				urls no-stream images json-schema`, // these last are refused once the server is known
			"fit levels.csv":     "out json quiet verbose encoding",
			"profile saved.json": "model trace top html json label quiet verbose",
			"run chat --show":    "show",
		} {
			all[strings.Fields(line)[0]].VisitAll(func(f *pflag.Flag) {
				if !slices.Contains(strings.Fields(used), f.Name) {
					res := r.Run(line, sample(r, f))
					assert.Equal(r, 2, res.Code, "%s --%s", line, f.Name)
					assert.Contains(r, res.Stderr, "--"+f.Name, line)
				}
			})
		}
	})
}
