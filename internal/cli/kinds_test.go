package cli

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/pkg/stats"
)

var generatingAPIs = []string{"chat", "completions", "ollama", "anthropic", "responses"}

// tap logs the requests that reach a server.
type tap struct {
	http.Handler
	mu  sync.Mutex
	log []tapped
}

type tapped struct {
	*http.Request
	body string
}

func (t *tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
		t.mu.Lock()
		t.log = append(t.log, tapped{r, string(body)})
		t.mu.Unlock()
	}
	t.Handler.ServeHTTP(w, r)
}

func (t *tap) last(n int) []tapped { return t.log[len(t.log)-n:] }

func (r *rig) tap(h http.Handler) *tap {
	t := &tap{Handler: h}
	r.serve(t)
	return t
}

const tenMs = "overhead=0,step=10ms,per-sequence=0,prefill=0,jitter=0"

func TestAReplyInOnePieceHasOnlyAnE2E(t *testing.T) {
	for _, api := range generatingAPIs {
		virtual(t, func(r *rig) {
			server := r.tap(r.simulator(tenMs))
			l := r.level(0, "--no-stream -c 1 -n 6 --prompt-tokens 32 --output-tokens 8 --slo e2e<1s --out run --api "+api)
			assert.Equal(r, []any{80.0, 48, 192, 0}, []any{*l.E2E.P50, l.Tokens.Output, *l.Tokens.Prompt, l.Requests.Empty}, api)
			assert.Equal(r, []*float64{nil, nil}, []*float64{l.TTFT.P50, l.ITL.P50})
			assert.Equal(r, []string{"few_samples"}, codes(l))
			assert.Contains(r, server.last(1)[0].body, `"stream":false`)
			assert.NotContains(r, server.last(1)[0].body, "stream_options")
			assert.Equal(r, 2, r.run("report run --slo itl<1s").code)
		})
	}
	virtual(t, func(r *rig) {
		for _, flags := range []string{"--no-stream --slo ttft<1s", "--api embeddings --slo tps>5", "--url " + testnet.URL + "/v1/rerank --slo gap<1s"} {
			res := r.run(flags)
			assert.Equal(r, 2, res.code)
			assert.Contains(r, res.stderr, "needs a streamed reply")
		}
	})
}

func TestEachFaultOfAReplyInOnePiece(t *testing.T) {
	for fault, kind := range map[string]string{"error": "http_500", "error-event": "error_event", "reset": "reset", "malformed": "malformed", "stall": "stalled"} {
		for _, flags := range []string{"--no-stream --output-tokens 4", "--api embeddings"} {
			virtual(t, func(r *rig) {
				r.simulate(tenMs + "," + fault + "-rate=0.2")
				l := r.level(1, "--rate 5 -n 40 --warmup 0 --grace 5s "+flags)
				assert.Equal(r, []any{1, kind}, []any{len(l.Errors), l.Errors[0].Kind}, flags)
			})
		}
	}
}

func TestBatchesAreCountedByTheirInputs(t *testing.T) {
	skipIfShort(t)
	for _, api := range []string{"embeddings", "rerank"} {
		virtual(t, func(r *rig) {
			line := " --batch-size 4 --prompt-tokens 30 --api " + api
			r.simulate(tenMs)
			l := r.level(0, "-c 1 -n 50 --out base --html page.html"+line)
			assert.InDelta(r, 400, *l.Throughput.Inputs, 1e-6)
			assert.InDelta(r, 12000, *l.Throughput.PromptTokens, 1e-6)
			assert.Equal(r, []string{"few_samples"}, codes(l))

			r.simulate(tenMs + ",step=20ms,slots=1")
			r.json(0, "-c 1 -n 50 --out slow"+line)
			assert.Equal(r, results.Worse, verdicts(decode[results.Comparison](r, 1, "compare base slow"))["throughput.inputs_per_s"])
			c := r.json(0, "capacity --slo e2e<100ms@p80 --min-time 1s"+line).Capacity
			assert.InDelta(r, 43, *c.Rate, 7)
			assert.InEpsilon(r, 4**c.Rate, *c.Inputs, 1e-9)
		})
	}
}

func TestABatchTakesItsInputsFromAFile(t *testing.T) {
	virtual(t, func(r *rig) {
		server := r.tap(r.simulator(tenMs))
		r.write("texts.txt", "one\ntwo\nthree\nfour\nfive\nsix\n")
		r.json(0, "-c 1 -n 2 --dataset texts.txt --batch-size 3 --api embeddings")
		assert.JSONEq(r, `{"model":"sim","input":["four","five","six"]}`, server.last(1)[0].body)
		r.json(0, "-c 1 -n 2 --dataset texts.txt --batch-size 2 --api rerank")
		assert.JSONEq(r, `{"model":"sim","query":"four","documents":["five","six"]}`, server.last(1)[0].body)
	})
}

// reranker answers at one path, to documents under one name. After the preflight, it loses a result if it is lossy.
func reranker(path, field string, lossy bool, answer func(w http.ResponseWriter, results []object)) http.Handler {
	requests := 0
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]any
		_ = json.NewDecoder(r.Body).Decode(&body)
		documents, _ := body[field].([]any)
		switch {
		case r.URL.Path == "/info":
			_, _ = io.WriteString(w, `{"model_id":"m"}`)
		case r.URL.Path != path:
			http.NotFound(w, r)
		case documents == nil:
			http.Error(w, "missing field `"+field+"`", http.StatusUnprocessableEntity)
		default:
			if requests++; lossy && requests > 10 {
				documents = documents[1:]
			}
			var results []object
			for i := range documents {
				results = append(results, object{"index": i, "score": 0.5, "meta_info": object{"prompt_tokens": 7}})
			}
			time.Sleep(ms)
			answer(w, results)
		}
	})
}

func TestEachServersFormOfRerank(t *testing.T) {
	encode := func(w io.Writer, v any) { _ = json.NewEncoder(w).Encode(v) }
	bare := func(w http.ResponseWriter, results []object) { encode(w, results) }
	for name, server := range map[string]http.Handler{
		"SGLang": reranker("/v1/rerank", "documents", false, bare),
		"TEI": reranker("/rerank", "texts", false, func(w http.ResponseWriter, results []object) {
			w.Header().Set("x-compute-tokens", "21")
			for _, result := range results {
				delete(result, "meta_info")
			}
			encode(w, results)
		}),
		"Cohere": reranker("/v2/rerank", "documents", false, func(w http.ResponseWriter, results []object) {
			for _, result := range results {
				delete(result, "meta_info")
			}
			encode(w, object{"results": results, "meta": object{"tokens": object{"input_tokens": 21}}})
		}),
	} {
		virtual(t, func(r *rig) {
			r.serve(server)
			assert.Equal(r, 42, *r.level(0, "--api rerank --batch-size 3 -c 1 -n 2").Tokens.Prompt, name)
		})
	}
	virtual(t, func(r *rig) {
		r.serve(reranker("/v1/rerank", "documents", true, bare))
		assert.Equal(r, "wrong_count", r.level(1, "--api rerank --batch-size 3 -c 1 -n 20").Errors[0].Kind)
		r.simulate(tenMs)
		assert.Equal(r, 4, r.level(0, `--api rerank --batch-size 3 -c 1 -n 4 --extra-body {"top_n":2}`).Requests.OK)
	})
}

func TestImagesDifferAndTheirTokensAreCounted(t *testing.T) {
	for _, api := range []string{"chat", "ollama", "anthropic", "responses"} {
		virtual(t, func(r *rig) {
			server := r.tap(r.simulator(tenMs))
			run := r.json(0, "--images 2 --image-size 56x84 -c 1 -n 3 --prompt-tokens 32 --output-tokens 2 --api "+api)
			assert.Equal(r, []any{6, 44.0}, []any{run.Method.Workload[0].ImageTokens, *run.Levels[0].Lengths.Prompt.Mean}, api)
			assert.Equal(r, []string{"few_samples"}, codes(run.Levels[0]))
			seen := map[string]bool{}
			for _, request := range server.last(3) {
				for _, encoded := range regexp.MustCompile(`iVBOR[^"]+`).FindAllString(request.body, -1) {
					picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
					require.NoError(r, err)
					assert.Equal(r, "(56,84)", picture.Bounds().Max.String())
					seen[encoded] = true
				}
			}
			assert.Len(r, seen, 6)
		})
	}
	virtual(t, func(r *rig) {
		r.serve(&provider{refuse: func(g *generation) (int, string) {
			if _, isText := g.messages()[0]["content"].(string); !isText {
				return http.StatusBadRequest, "not a multimodal model"
			}
			return 0, ""
		}})
		res := r.run("--images 1 -c 1 -n 3")
		assert.Equal(r, 3, res.code)
		assert.Regexp(r, "with --images.*not a multimodal model", res.stderr)
	})
}

const citySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`

func TestRepliesAreHeldToTheirSchema(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("city.json", citySchema)
		replies := []struct{ text, reason string }{{`{"city":"Rome"}`, "stop"}, {`{"city":7}`, "stop"}, {`{"city":"Ro`, "stop"}, {`{"city":"Ro`, "length"}}
		sent := 0
		server := &provider{owner: "vllm", generate: func(g *generation) {
			if g.limit > 1 {
				sent++
			}
			g.each(1, text(replies[sent%4].text))
			g.reason = replies[sent%4].reason
		}}
		r.serve(server)
		l := r.level(1, "--json-schema city.json -c 1 -n 8 --warmup 0 --slo e2e<1s")
		assert.Equal(r, stats.Requests{Sent: 8, OK: 4, Failed: 4, CutByLimit: 2}, l.Requests)
		assert.Equal(r, stats.ErrorGroup{Kind: "invalid_output", Count: 4, Example: "the reply does not match the schema: at /city it breaks type"}, l.Errors[0])
		assert.InDelta(r, 2, *l.Goodput*l.Duration, 1e-9)
		assert.Contains(r, codes(l), "cut_by_limit")
		assert.NotContains(r, server.last().body, "ignore_eos")
	})
	for _, api := range generatingAPIs {
		virtual(t, func(r *rig) {
			r.write("city.json", `{"type":"json_schema","json_schema":{"name":"city","strict":true,"schema":`+citySchema+`}}`)
			r.simulate(tenMs)
			for _, more := range []string{"", " --no-stream"} {
				assert.Equal(r, stats.Requests{Sent: 3, OK: 3}, r.level(0, "--json-schema city.json -c 1 -n 3 --output-tokens 8 --api "+api+more).Requests, api)
			}
		})
	}
}

const searchTool = `[{"name":"search","parameters":{"type":"object","properties":{"q":{"type":"string"}},"required":["q"]}}]`

func TestToolCallsStayInTheHistoryWithTheirResults(t *testing.T) {
	const tenWords = `(\w{4} ){9}\w{4}`
	for api, history := range map[string]string{
		"chat":      `"arguments":"{\\"q\\":\\"a\\"} *","name":"search"},"id":"call00001".*"content":"` + tenWords + `","role":"tool","tool_call_id":"call00001"`,
		"ollama":    `"arguments":{"q":"a"},"name":"search"}.*"content":"` + tenWords + `","role":"tool",.*"tool_name":"search"`,
		"anthropic": `"id":"call00001","input":{"q":"a"},"name":"search","type":"tool_use".*"content":"` + tenWords + `","tool_use_id":"call00001","type":"tool_result"`,
		"responses": `"arguments":"{\\"q\\":\\"a\\"} *","call_id":"call00001","name":"search".*"call_id":"call00001","output":"` + tenWords + `"`,
	} {
		for _, more := range []string{"", " --no-stream"} {
			virtual(t, func(r *rig) {
				r.write("tools.json", searchTool)
				server := r.tap(r.simulator(tenMs))
				l := r.level(0, "--tools tools.json --turns 3 --think-time 1s -c 1 -n 6 --prompt-tokens 10 --output-tokens 5 --slo task<3s --api "+api+more)
				assert.Regexp(r, history, server.last(2)[0].body, api+more)
				assert.Equal(r, 1, strings.Count(server.last(1)[0].body, `"role":"user"`)-strings.Count(server.last(1)[0].body, "tool_result"))
				assert.Equal(r, []any{2, 2150.0, 2}, []any{l.Task.Count, *l.Task.P50, l.SLOs[0].Judged})
				assert.NotContains(r, codes(l), "no_tool_calls")
			})
		}
	}
	virtual(t, func(r *rig) {
		r.write("tools.json", searchTool)
		r.serve(&mock{})
		assert.Contains(r, codes(r.level(0, "--tools tools.json --turns 2 -c 1 -n 4"+small)), "no_tool_calls")

		server := r.tap(r.simulator(tenMs))
		r.json(0, `--tools tools.json --extra-body {"tool_choice":"required"} -c 1 -n 1`+small)
		for _, request := range server.log {
			assert.Equal(r, strings.Contains(request.body, `"tools"`), strings.Contains(request.body, "tool_choice"))
		}
	})
}

func TestATaskIsJudgedOnceAndAlsoIfItWasCutOff(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		// Two tasks end, after 4.25 s each. The third has taken 3.2 s when the level does.
		r.json(0, "--turns 5 --think-time 1s -c 1 -d 12s --out run"+small)
		for limit, want := range map[string][]any{"5s": {2, 1.0}, "4s": {2, 0.0}, "2s": {3, 0.0}} {
			v := r.level(0, "report run --no-fail --slo task<"+limit).SLOs[0]
			assert.Equal(r, want, []any{v.Judged, *v.Attainment}, limit)
		}
		r.simulate(tenMs + ",slots=2")
		assert.InDelta(r, 10, *r.json(0, "capacity --turns 2 --slo task<300ms@p80 --min-time 1s"+small).Capacity.Rate, 8)
	})
}

func TestUsersWhoLeaveAreNoErrors(t *testing.T) {
	const line = "--abandon 25%@100ms --rate 10 -n 200 --prompt-tokens 8 --output-tokens 40 --slo errors<1% --out run"
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		l := r.level(0, line)
		assert.InDelta(r, 50, l.Requests.Abandoned, 15)
		assert.Equal(r, stats.Requests{Sent: 200, OK: 200 - l.Requests.Abandoned, Abandoned: l.Requests.Abandoned}, l.Requests)
		assert.True(r, *l.Server.FreedAbandoned)
		for _, rec := range r.records("run") {
			assert.Equal(r, rec.Outcome == stats.Abandoned, (rec.End-rec.Due).Ms() == 100)
		}
	})
	virtual(t, func(r *rig) {
		// This gateway does not pass on a closed connection.
		engine := r.simulator(tenMs)
		r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { engine.ServeHTTP(w, req.WithContext(r.Context())) }))
		l := r.level(0, line)
		assert.False(r, *l.Server.FreedAbandoned)
		assert.Contains(r, codes(l), "abandoned_not_freed")
	})
}

func TestUsersWhoLeaveBiasNoFigure(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			switch n % 10 {
			case 0:
				w.stream(2, time.Second)
			case 1:
				http.Error(w, "no", http.StatusInternalServerError)
			default:
				w.stream(2, 10*ms)
			}
		}})
		l := r.level(1, "--abandon 50%@500ms --rate 50 -n 1000 --output-tokens 2 --slo e2e<1s,errors<1%")
		assert.InDelta(r, 0.8, *l.SLOs[0].Attainment, 0.03)
		assert.Equal(r, 0.9, *l.SLOs[1].Attainment)
		assert.InDelta(r, 20+1980.0/9, *l.E2E.Mean, 40)
	})
}

func TestATaskWithInvalidRepliesIsOneMiss(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("city.json", citySchema)
		r.serve(&mock{answer: func(w *reply, n int) {
			w.sleep(ms)
			w.send(`{"choices":[{"delta":{"content":%q},"finish_reason":"stop"}]}`, map[bool]string{true: `{"city":"Rome"}`, false: "{}"}[n > 2])
		}})
		l := r.level(1, "--json-schema city.json --turns 3 -c 1 -n 12 --warmup 0 --slo task<1s")
		assert.Equal(r, []any{4, 0.75, 3}, []any{l.SLOs[0].Judged, *l.SLOs[0].Attainment, l.Task.Count})
	})
}

func TestALiveComparisonSeesTasksCutRepliesAndEachClass(t *testing.T) {
	virtual(t, func(r *rig) {
		worse := func(line, slower string) map[string]string {
			return verdicts(decode[results.Comparison](r, 1, "compare "+line+r.serveTwo(r.simulator(tenMs), r.simulator(tenMs+slower))))
		}
		assert.Equal(r, results.Worse, worse("-c 1 --turns 4 --think-time 4s --prompt-tokens 8 --output-tokens 5", ",overhead=1s")["task_ms.p50"])

		r.write("city.json", citySchema)
		assert.Equal(r, results.Worse, worse("-c 1 -n 80 --json-schema city.json --output-tokens 4", ",reasoning=2")["cut_by_limit_share"])

		r.write("mix.yaml", "{concurrency: 1, requests: 200, classes: [{name: chat, output-tokens: 20, weight: 3}, {name: embed, api: embeddings}]}")
		found := worse("mix.yaml", ",overhead=4ms")
		assert.Equal(r, []string{results.Same, results.Worse}, []string{found["e2e_ms.p50"], found["class(embed).e2e_ms.p50"]})
	})
}

func TestAcceptanceOfSpeculationComesFromTheLevelsOwnCounts(t *testing.T) {
	virtual(t, func(r *rig) {
		began := time.Now()
		r.serve(&provider{owner: "vllm", pages: map[string]func() (int, string){"/metrics": func() (int, string) {
			drafted := 100 * time.Since(began).Seconds()
			return page("vllm:num_requests_running 1\nvllm:spec_decode_num_draft_tokens_total %v\nvllm:spec_decode_num_accepted_tokens_total %v\n", 900+drafted, 0.6*drafted)()
		}}})
		assert.InDelta(r, 0.6, *r.level(0, "-c 1 -d 3s"+small).Server.Acceptance, 1e-9)
	})
}

func TestMistakesInAKindOfRequest(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("tools.json", searchTool)
		r.write("example.json", `{"city": "Rome"}`)
		r.write("broken.json", "{\n\"api_key\": \"hunter2hunter2\",\n}")
		r.write("outside.json", `{"$ref": "file:///tools.json"}`)
		for line, want := range map[string]string{
			"--batch-size 4":                       "--batch-size is for --api embeddings or rerank",
			"--api rerank --turns 2":               "takes only texts",
			"--api completions --tools tools.json": "carries neither",
			"--images 64 --image-size 4096x4096":   "limit of 16 million pixels",
			"--image-size big":                     "try 512x512",
			"--abandon 0.1@2s":                     "try 10%@2s",
			"--json-schema example.json":           "no JSON schema",
			"--json-schema outside.json":           "under $defs",
			"--tools example.json":                 "has no name",
			"--extra-body @broken.json":            "broken.json is not valid JSON at line 3",
			"--prompt-tokens lognormal:512":        "lognormal:512~400",
			"--urls a,,b":                          "not a server's URL",
			"--session-header X-Id:7":              "only the name",
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.Contains(r, res.stderr, want)
			assert.NotContains(r, res.stderr, "hunter2")
		}
	})
}

func TestADryRunContactsNoServer(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("prompts.txt", "first question\nsecond question\n")
		r.write("body.json", `{"temperature": 0.5, "api_key": "hunter2hunter2"}`)
		res := r.run("--dry-run --dataset prompts.txt --model m --extra-body @body.json --images 1")
		require.Equal(r, 0, res.code, res.stderr)
		assert.Regexp(r, `(?s)first question.*"model":"m".*"temperature":0.5.*second question`, res.stdout)
		assert.NotContains(r, res.stdout, "hunter2")
		assert.Less(r, len(res.stdout), 3000, "the images are cut short")
		assert.NoDirExists(r, "results")
	})
}

func TestWhatWasUnderstoodOfAFileIsPrintedFirst(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("calls.csv", "timestamp_s,input_length,output_length\n0,10,2\n2,30,4\n")
		const summary = "calls.csv has 2 rows over 2s"
		assert.Contains(r, r.run("--trace calls.csv --dry-run").stdout, summary)
		r.simulate(tenMs)
		assert.Regexp(r, "^"+summary, r.run("--trace calls.csv").stderr)
	})
}
