package runner_test

import (
	"encoding/base64"
	"encoding/json"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/pkg/stats"
)

var generatingAPIs = []string{"chat", "completions", "ollama", "anthropic", "responses"}

func TestAReplyInOnePieceHasOnlyAnE2E(t *testing.T) {
	for _, api := range generatingAPIs {
		rig.Virtual(t, func(r *rig.Rig) {
			server := r.Tap(r.Simulator(mock.TenMs))
			l := r.Level(0,
				"--no-stream -c 1 -n 6 --prompt-tokens 32 --output-tokens 8 --slo e2e<1s --out run --api "+api)
			assert.Equal(r, []any{80.0, 48, 192, 0},
				[]any{*l.E2E.P50, l.Tokens.Output, *l.Tokens.Prompt, l.Requests.Empty}, api)
			assert.Equal(r, []*float64{nil, nil}, []*float64{l.TTFT.P50, l.ITL.P50})
			assert.Equal(r, []string{"few_samples"}, rig.Codes(l))
			assert.Contains(r, server.Last(1)[0].Body, `"stream":false`)
			assert.NotContains(r, server.Last(1)[0].Body, "stream_options")
			assert.Equal(r, 2, r.Run("report run --slo itl<1s").Code)
		})
	}
	rig.Virtual(t, func(r *rig.Rig) {
		for _, flags := range []string{
			"--no-stream --slo ttft<1s", "--api embeddings --slo tps>5",
			"--url " + testnet.URL + "/v1/rerank --slo gap<1s",
		} {
			res := r.Run(flags)
			assert.Equal(r, 2, res.Code)
			assert.Contains(r, res.Stderr, "needs a streamed reply")
		}
	})
}

func TestEachFaultOfAReplyInOnePiece(t *testing.T) {
	t.Parallel()
	for fault, kind := range map[string]string{
		"error": "http_500", "error-event": "error_event", "reset": "reset", "malformed": "malformed",
		"stall": "stalled",
	} {
		for _, flags := range []string{"--no-stream --output-tokens 4", "--api embeddings"} {
			rig.Fileless(t, func(r *rig.Rig) {
				r.Simulate(mock.TenMs + "," + fault + "-rate=0.2")
				l := r.Level(1, "--rate 5 -n 40 --warmup 0 --grace 5s "+flags)
				assert.Equal(r, []any{1, kind}, []any{len(l.Errors), l.Errors[0].Kind}, flags)
			})
		}
	}
}

func TestBatchesAreCountedByTheirInputs(t *testing.T) {
	rig.SkipIfShort(t)
	for _, api := range []string{"embeddings", "rerank"} {
		rig.Virtual(t, func(r *rig.Rig) {
			line := " --batch-size 4 --prompt-tokens 30 --api " + api
			r.Simulate(mock.TenMs)
			l := r.Level(0, "-c 1 -n 50 --out base --html page.html"+line)
			assert.InDelta(r, 400, *l.Throughput.Inputs, 1e-6)
			assert.InDelta(r, 12000, *l.Throughput.PromptTokens, 1e-6)
			assert.Equal(r, []string{"few_samples"}, rig.Codes(l))

			r.Simulate(mock.TenMs + ",step=20ms,slots=1")
			r.JSON(0, "-c 1 -n 50 --out slow"+line)
			assert.Equal(r, results.Worse,
				rig.Verdicts(rig.Decode[results.Comparison](r, 1, "compare base slow"))["throughput.inputs_per_s"])
			c := r.JSON(0, "capacity --slo e2e<100ms@p80 --min-time 1s"+line).Capacity
			assert.InDelta(r, 43, *c.Rate, 7)
			assert.InEpsilon(r, 4**c.Rate, *c.Inputs, 1e-9)
		})
	}
}

// reranker answers at one path, to documents under one name. After the preflight, it loses a result if it is lossy.
func reranker(path, field string, lossy bool, answer func(w http.ResponseWriter, results []mock.Object)) http.Handler {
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
			requests++
			if lossy && requests > 10 {
				documents = documents[1:]
			}
			var results []mock.Object
			for i := range documents {
				results = append(results,
					mock.Object{"index": i, "score": 0.5, "meta_info": mock.Object{"prompt_tokens": 7}})
			}
			time.Sleep(ms)
			answer(w, results)
		}
	})
}

func TestEachServersFormOfRerank(t *testing.T) {
	t.Parallel()
	encode := func(w io.Writer, v any) { _ = json.NewEncoder(w).Encode(v) }
	bare := func(w http.ResponseWriter, results []mock.Object) { encode(w, results) }
	for name, server := range map[string]http.Handler{
		"SGLang": reranker("/v1/rerank", "documents", false, bare),
		"TEI": reranker("/rerank", "texts", false, func(w http.ResponseWriter, results []mock.Object) {
			w.Header().Set("x-compute-tokens", "21")
			for _, result := range results {
				delete(result, "meta_info")
			}
			encode(w, results)
		}),
		"Cohere": reranker("/v2/rerank", "documents", false, func(w http.ResponseWriter, results []mock.Object) {
			for _, result := range results {
				delete(result, "meta_info")
			}
			encode(w, mock.Object{"results": results, "meta": mock.Object{"tokens": mock.Object{"input_tokens": 21}}})
		}),
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(server)
			assert.Equal(r, 42, *r.Level(0, "--api rerank --batch-size 3 -c 1 -n 2").Tokens.Prompt, name)
		})
	}
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(reranker("/v1/rerank", "documents", true, bare))
		assert.Equal(r, "wrong_count", r.Level(1, "--api rerank --batch-size 3 -c 1 -n 20").Errors[0].Kind)
		r.Simulate(mock.TenMs)
		assert.Equal(r, 4, r.Level(0, `--api rerank --batch-size 3 -c 1 -n 4 --extra-body {"top_n":2}`).Requests.OK)
	})
}

func TestImagesDifferAndTheirTokensAreCounted(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"chat", "ollama", "anthropic", "responses"} {
		rig.Fileless(t, func(r *rig.Rig) {
			server := r.Tap(r.Simulator(mock.TenMs))
			run := r.JSON(0, "--images 2 --image-size 56x84 -c 1 -n 3 --prompt-tokens 32 --output-tokens 2 --api "+api)
			assert.Equal(r, []any{6, 44.0},
				[]any{run.Method.Workload[0].ImageTokens, *run.Levels[0].Lengths.Prompt.Mean}, api)
			assert.Equal(r, []string{"few_samples"}, rig.Codes(run.Levels[0]))
			seen := map[string]bool{}
			for _, request := range server.Last(3) {
				for _, encoded := range regexp.MustCompile(`iVBOR[^"]+`).FindAllString(request.Body, -1) {
					picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
					require.NoError(r, err)
					assert.Equal(r, "(56,84)", picture.Bounds().Max.String())
					seen[encoded] = true
				}
			}
			assert.Len(r, seen, 6)
		})
	}
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
			if _, isText := g.Messages()[0]["content"].(string); !isText {
				return http.StatusBadRequest, "not a multimodal model"
			}
			return 0, ""
		}})
		res := r.Run("--images 1 -c 1 -n 3")
		assert.Equal(r, 3, res.Code)
		assert.Regexp(r, "with --images.*not a multimodal model", res.Stderr)
	})
}

func TestRepliesAreHeldToTheirSchema(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("city.json", mock.CitySchema)
		replies := []struct{ text, reason string }{
			{`{"city":"Rome"}`, "stop"}, {`{"city":7}`, "stop"}, {`{"city":"Ro`, "stop"}, {`{"city":"Ro`, "length"},
		}
		sent := 0
		server := &mock.Provider{Owner: "vllm", Generate: func(g *mock.Generation) {
			if g.Limit > 1 {
				sent++
			}
			g.Each(1, mock.Text(replies[sent%4].text))
			g.Reason = replies[sent%4].reason
		}}
		r.Serve(server)
		l := r.Level(1, "--json-schema city.json -c 1 -n 8 --warmup 0 --slo e2e<1s")
		assert.Equal(r, stats.Requests{Sent: 8, OK: 4, Failed: 4, CutByLimit: 2}, l.Requests)
		assert.Equal(r, stats.ErrorGroup{
			Kind: "invalid_output", Count: 4, Example: "the reply does not match the schema: at /city it breaks type",
		}, l.Errors[0])
		assert.InDelta(r, 2, *l.Goodput*l.Duration, 1e-9)
		assert.Contains(r, rig.Codes(l), "cut_by_limit")
		assert.NotContains(r, server.Last().Body, "ignore_eos")
	})
	for _, api := range generatingAPIs {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Write("city.json",
				`{"type":"json_schema","json_schema":{"name":"city","strict":true,"schema":`+mock.CitySchema+`}}`)
			r.Simulate(mock.TenMs)
			for _, more := range []string{"", " --no-stream"} {
				assert.Equal(r, stats.Requests{Sent: 3, OK: 3},
					r.Level(0, "--json-schema city.json -c 1 -n 3 --output-tokens 8 --api "+api+more).Requests, api)
			}
		})
	}
}

func TestToolCallsStayInTheHistoryWithTheirResults(t *testing.T) {
	const tenWords = `(\w{4} ){9}\w{4}`
	for api, history := range map[string]string{
		"chat": `"arguments":"{\\"q\\":\\"a\\"} *","name":"search"},"id":"call00001".*"content":"` + tenWords +
			`","role":"tool","tool_call_id":"call00001"`,
		"ollama": `"arguments":{"q":"a"},"name":"search"}.*"content":"` + tenWords +
			`","role":"tool",.*"tool_name":"search"`,
		"anthropic": `"id":"call00001","input":{"q":"a"},"name":"search","type":"tool_use".*"content":"` + tenWords +
			`","tool_use_id":"call00001","type":"tool_result"`,
		"responses": `"arguments":"{\\"q\\":\\"a\\"} *","call_id":"call00001","name":"search".*"call_id":"call00001",` +
			`"output":"` + tenWords + `"`,
	} {
		for _, more := range []string{"", " --no-stream"} {
			rig.Virtual(t, func(r *rig.Rig) {
				r.Write("tools.json", mock.SearchTool)
				server := r.Tap(r.Simulator(mock.TenMs))
				l := r.Level(0, "--tools tools.json --turns 3 --think-time 1s -c 1 -n 6 --prompt-tokens 10"+
					" --output-tokens 5 --slo task<3s --api "+api+more)
				assert.Regexp(r, history, server.Last(2)[0].Body, api+more)
				assert.Equal(r, 1, strings.Count(server.Last(1)[0].Body,
					`"role":"user"`)-strings.Count(server.Last(1)[0].Body, "tool_result"))
				assert.Equal(r, []any{2, 2150.0, 2}, []any{l.Task.Count, *l.Task.P50, l.SLOs[0].Judged})
				assert.NotContains(r, rig.Codes(l), "no_tool_calls")
			})
		}
	}
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("tools.json", mock.SearchTool)
		r.Serve(&mock.Server{})
		assert.Contains(r, rig.Codes(r.Level(0, "--tools tools.json --turns 2 -c 1 -n 4"+rig.Small)), "no_tool_calls")

		server := r.Tap(r.Simulator(mock.TenMs))
		r.JSON(0, `--tools tools.json --extra-body {"tool_choice":"required"} -c 1 -n 1`+rig.Small)
		for _, request := range server.Log {
			assert.Equal(r, strings.Contains(request.Body, `"tools"`), strings.Contains(request.Body, "tool_choice"))
		}
	})
}
