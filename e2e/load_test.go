//go:build e2e

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/stats"
)

func TestTheTwoHeadlineCommands(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		dir := t.TempDir()
		stdout, _ := finish(t, command(dir, url, "--label np1 --concurrency 8 --csv -n 24"), 0)
		assert.Contains(t, stdout, "concurrency 8: 24 of 24 requests ok")
		rows, err := os.ReadFile(filepath.Join(dir, "results/np1.csv"))
		require.NoError(t, err)
		assert.Equal(t, 2, strings.Count(string(rows), "\n"))

		stdout, _ = finish(t, command(dir, url, "--rate 2/s --slo ttft<1m@p95 -n 6"), 0)
		assert.Contains(t, stdout, "ttft<1m@p95 met")
		finish(t, command(dir, url, "--rate 2/s --slo ttft<10us@p95 -n 3"), 1)
	})
}

func TestBackToBackStreamsNeverFail(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		l := measure(t, url, "-c 4 -n 300 --prompt-tokens 24 --output-tokens 4").Levels[0]
		assert.Equal(t, stats.Requests{Sent: 300, OK: 300}, l.Requests)
	})
}

func lastNumber(text, pattern string) int {
	matches := regexp.MustCompile(pattern+`(\d+)`).FindAllStringSubmatch(text, -1)
	if matches == nil {
		return 0
	}
	n, _ := strconv.Atoi(matches[len(matches)-1][1])
	return n
}

// tap is a proxy that adds up the counts in the server's replies, without our parser.
type tap struct {
	sync.Mutex
	prompt, output int
}

func (c *tap) start(t *testing.T, server string) string {
	u, err := url.Parse(server)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(u)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ModifyResponse = func(resp *http.Response) error {
		body, err := io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(bytes.NewReader(body))
		c.Lock()
		defer c.Unlock()
		if output := lastNumber(string(body), `"(?:completion_tokens|eval_count)":`); output > 1 { // not the preflight
			c.output += output
			c.prompt += lastNumber(string(body), `"(?:prompt_tokens|prompt_eval_count)":`)
		}
		return err
	}
	s := httptest.NewServer(proxy)
	t.Cleanup(s.Close)
	return s.URL
}

const varied = "-c 3 -n 20 --warmup 0 --prompt-tokens 30..200 --output-tokens 2..40"

func TestTokenTotalsAreTheServersOwn(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		for _, api := range []string{"", "--api chat", "--api completions"} {
			var counted tap
			tokens := measure(t, counted.start(t, url), varied+" "+api).Levels[0].Tokens
			assert.Equal(t, []any{counted.prompt, counted.output, "usage"}, []any{*tokens.Prompt, tokens.Output, tokens.Source}, api)
		}
	})
	t.Run("llama-server's counter", func(t *testing.T) {
		url := llamaServer(t, "tiny", 2)
		tokens := measure(t, url, varied).Levels[0].Tokens
		_, metrics := get(url + "/metrics")
		const preflight = 3
		assert.Equal(t, lastNumber(metrics, `\nllamacpp:tokens_predicted_total `), tokens.Output+preflight)
	})
}

func TestMistakesStopThePreflight(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		if strings.HasSuffix(t.Name(), "ollama") {
			_, stderr := finish(t, command(t.TempDir(), url, "-c 1 --model nonesuch"), 3)
			assert.Contains(t, stderr, "give --model one of: tiny")
		} else {
			assert.Contains(t, warnings(measure(t, url, "-c 1 -n 1 --model nonesuch").Levels[0]), "any_model")
		}
		_, stderr := finish(t, command(t.TempDir(), url+"/wrong", "-c 1"), 3)
		assert.Contains(t, stderr, "check that --url")
	})
	t.Run("key", func(t *testing.T) {
		url := llamaServer(t, "tiny", 1, "--api-key", "open-sesame")
		_, stderr := finish(t, command(t.TempDir(), url, "-c 1"), 3)
		assert.Contains(t, stderr, "wants a key")
		cmd := command(t.TempDir(), url, "-c 1 -n 2")
		cmd.Env = append(cmd.Env, "LOADTEST_API_KEY=open-sesame")
		finish(t, cmd, 0)
	})
	t.Run("no server", func(t *testing.T) {
		_, stderr := finish(t, command(t.TempDir(), "127.0.0.1:"+freePort(t), "-c 1"), 3)
		assert.Contains(t, stderr, "--sim")
	})
}

func TestOllamasSilentCutIsReported(t *testing.T) {
	l := measure(t, ollama(t, "tiny"), "-c 1 -n 2 --warmup 0 --prompt-tokens 3000 --output-tokens 2").Levels[0]
	assert.Contains(t, warnings(l), "prompt_truncated")
}
