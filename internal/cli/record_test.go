package cli_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/rig"
)

const gatewayLog = `{"start_time":1780000000,"end_time":1780000001,"session_id":"anna","model":"private",` +
	`"messages":[{"role":"user","content":"A private matter"}],"response":"Tell me",` +
	`"usage":{"prompt_tokens":20,"completion_tokens":3}}
{"start_time":1780000003,"end_time":1780000004,"session_id":"anna","model":"private",` +
	`"messages":[{"role":"user","content":"A private matter"},{"role":"assistant","content":"Tell me"},` +
	`{"role":"user","content":"More"}],"response":"No","usage":{"completion_tokens":2}}
`

func TestALogBecomesARecordingThatReplays(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("log.jsonl", gatewayLog)
		res := r.Run("record log.jsonl --out monday.jsonl")
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.Contains(r, res.Stdout, "Recorded 2 requests in 1 session, over 4s, to monday.jsonl.")
		assert.Contains(r, res.Stdout, "The lengths of 1 request are only estimates")
		assert.Equal(r, `{"kind":"recording","format":1}
{"session":1,"step":1,"after":[],"start_ms":0,"pause_ms":0,"took_ms":1000,`+
			`"prompt_tokens":20,"output_tokens":3,"blocks":[[1,20]]}
{"session":1,"step":2,"after":[1],"start_ms":3000,"pause_ms":2000,"took_ms":1000,`+
			`"prompt_tokens":31,"output_tokens":2,"blocks":[[1,31]]}
`, r.Read("monday.jsonl"))

		r.Simulate("jitter=0")
		l := r.Level(0, "--trace monday.jsonl --no-save")
		assert.Equal(r, []int{2, 5}, []int{l.Requests.OK, l.Tokens.Output})
	})
}

func TestRecordRefusesWhatWouldLoseOrMislead(t *testing.T) {
	r := rig.Actual(t)
	r.Write("log.jsonl", gatewayLog)
	r.Write("damaged.jsonl", gatewayLog+"{]\n"+gatewayLog)
	const proxy = "--listen 0 --url llm.invalid "
	for line, want := range map[string]string{
		"log.jsonl":                                 "name a new file",
		"log.jsonl --out log.jsonl":                 "exists, and is never written over",
		proxy + "--out log.jsonl":                   "exists, and is never written over",
		"damaged.jsonl --out new":                   "damaged.jsonl:3",
		"log.jsonl --out new --listen 0":            "--listen is for the proxy",
		proxy + "--out new --time-unit s":           "--time-unit says how to read a log",
		proxy + "--out new --insecure":              "--insecure has no effect on plain HTTP",
		"--listen 0 --url a:pw@b.invalid --out new": "the proxy adds neither",
	} {
		res := r.Run("record " + line)
		assert.Equal(t, 2, res.Code, line)
		assert.Contains(t, res.Stderr, want)
		assert.NoFileExists(t, "new")
	}
	assert.Equal(t, gatewayLog, r.Read("log.jsonl"))
}

func TestASignalIsHowTheProxyEnds(t *testing.T) {
	r := rig.Actual(t)
	r.InterruptAfter(time.Millisecond)
	res := r.Run("record --listen 0 --url llm.invalid --out empty.jsonl")
	assert.Equal(t, 0, res.Code, res.Stderr)
	assert.Regexp(t, `(?s)^recording at http://127\.0\.0\.1:[1-9].*Recorded nothing`, res.Stdout)
	assert.Equal(t, `{"kind":"recording","format":1}`+"\n", r.Read("empty.jsonl"))
}
