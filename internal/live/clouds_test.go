package live_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// serveOnlyAt answers at one address as the simulator does at a route. It returns the last body.
func serveOnlyAt(r *rig.Rig, uri, route string) (last *map[string]any) {
	simulator, last := r.Simulator("jitter=0"), new(map[string]any)
	r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(r, "POST "+uri, req.Method+" "+req.RequestURI)
		body, _ := io.ReadAll(req.Body)
		*last = nil
		assert.NoError(r, json.Unmarshal(body, last))
		body = append(bytes.TrimSuffix(body, []byte("}")), `,"model":"sim"}`...)
		req.Body, req.URL.Path, req.URL.RawPath = io.NopCloser(bytes.NewReader(body)), route, ""
		simulator.ServeHTTP(w, req)
	}))
	return last
}

func TestAnExactURLIsUsedAsItIs(t *testing.T) {
	const vertex = "/v1/projects/p/locations/l/publishers/anthropic/models/claude@2025:streamRawPredict"
	const chat = "/v1/chat/completions"
	for _, c := range []struct {
		uri, route, flags, model string
		sentModel                any
	}{
		{uri: "/a%2Fb/run/?z=1&a=%20", route: chat},
		{uri: "/run", route: "/v1/responses", flags: " --api responses --model m", model: "m", sentModel: "m"},
		{uri: "/openai/deployments/d/chat/completions?api-version=1", route: chat, model: "d", sentModel: "d"},
		{uri: vertex, route: "/v1/messages", model: "claude@2025"},
		{uri: vertex, route: "/v1/messages", flags: " --api anthropic --model other", model: "claude@2025"},
		{uri: "/model/a%3Ab%2Fc/converse-stream", route: "/model/sim/converse-stream", model: "a:b/c"},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			last := serveOnlyAt(r, c.uri, c.route)
			res := r.Run("-c 1 -d 3s --output-tokens 8 --out saved --exact-url --url " + testnet.URL + c.uri + c.flags)
			require.Equal(r, 0, res.Code, res.Stderr)
			assert.Equal(r, strings.Contains(c.flags, "other"), strings.Contains(res.Stderr, "and not other"))
			run := r.JSON(0, "report saved")
			assert.Zero(r, run.Levels[0].Requests.Failed)
			assert.Equal(r, c.model, run.Method.Model)
			assert.Equal(r, c.sentModel, (*last)["model"], c.uri)
			if c.uri == vertex {
				assert.Equal(r, "vertex-2023-10-16", (*last)["anthropic_version"])
				assert.Equal(r, testnet.URL+vertex, run.Method.URL)
				assert.Contains(r, r.Run("--url "+testnet.URL+vertex).Stderr, "add --exact-url")
			}
		})
	}
}

func TestBedrockMeasuresTheSimulatorAsAnthropicsAPIDoes(t *testing.T) {
	t.Parallel()
	const tools = ` --tools {"name":"f","parameters":{"type":"object","required":["a"]}} --tool-choice required`
	for _, flags := range []string{
		"", " --turns 3 --prefix-tokens 64", " --images 1 --image-size 56x56", " --turns 2" + tools,
		" --no-stream --turns 2" + tools, ` --json-schema {"type":"object","required":["a"]}`,
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			measure := func(api string) *results.Level {
				r.Simulate("jitter=0,reasoning=3")
				// Two users would send at the same instant, and chance would decide which step each catches.
				return r.Level(0, "-c 1 -n 6 --output-tokens 16 --slo e2e<5s --api "+api+flags)
			}
			got, want := measure("bedrock"), measure("anthropic")
			assert.Equal(r, want.Requests, got.Requests, flags)
			assert.Equal(r, want.Tokens.Output, got.Tokens.Output, flags)
			assert.InEpsilon(r, *want.Tokens.Prompt, *got.Tokens.Prompt, 0.03, flags)
			assert.InDelta(r, *want.Lengths.CachedShare, *got.Lengths.CachedShare, 0.05, flags)
			assert.InEpsilon(r, *want.E2E.P50, *got.E2E.P50, 0.02, flags)
			assert.Equal(r, want.ITL.Count, got.ITL.Count, flags)
			assert.Equal(r, want.FinishReasons, got.FinishReasons, flags)
			assert.Zero(r, got.Quality.Bad, flags)
			require.NotNil(r, got.ServerLatency)
			assert.Equal(r, got.E2E, got.ServerLatency.E2E)
			assert.InDelta(r, *got.E2E.P50, *got.ServerLatency.Total.P50, 5)
		})
	}
}

func TestFaultsInBedrocksStreamHaveTheirKinds(t *testing.T) {
	t.Parallel()
	for fault, kind := range map[string]string{
		"throttle": "rate_limited", "error-event": "error_event", "truncate": "truncated", "malformed": "malformed",
		"reset": "reset",
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Simulate(fault + "-rate=0.3")
			l := r.Level(0, "-c 2 -n 20 --output-tokens 8 --warmup 0 --api bedrock --no-fail")
			assert.Positive(r, l.Requests.Failed, fault)
			assert.Equal(r, l.Requests.Failed, l.Failures(kind), fault)
		})
	}
}
