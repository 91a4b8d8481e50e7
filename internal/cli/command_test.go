package cli

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/base/human"
)

func TestTheSavedCommandIsTheOneThatWasGiven(t *testing.T) {
	args := []string{
		"-c", "1", "-n1", "--label", "latest", "--model=test-model", "--note", "--url=a  test?b=c", "--note", "why=it's\ntwo\tlines",
		"--note=tokens=128 in, 256 out", "--note=first_token=slow", "--note=session=2",
		"--note", "commit=9ed60aa5f1c3b7d2e8a4906c1f5b3d7e9a2c4e60", "--url=http://server.invalid",
		"--extra-body", `{"max_tokens": 4, "stop_token": "</s>", "author": "me", "tags": [{"key": "cost-center", "value": "cost-center-7"}], "response_format": {"properties": {"key": {"type": "string"}}}}`,
	}
	var saved, shown string
	virtual(t, func(r *rig) {
		r.env["LOADTEST_API_KEY"] = "test"
		r.serve(routes(&mock{}, map[string]string{models: `200[{"id":"test-model"}]`}))
		res := r.run("--out run", args...)
		require.Equal(r, 0, res.code, res.stderr)
		assert.NotContains(r, r.everything(res), "REDACTED")
		saved = r.json(0, "report run").Method.Command
		_, shown, _ = strings.Cut(res.stdout, "Repeat")
		shown, _, _ = strings.Cut(shown, "\n\n")
	})
	assert.Equal(t, human.Command(append([]string{"loadtest"}, args...)), saved)

	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("no bash to read the command back")
	}
	for _, command := range []string{saved, shown} {
		out, err := exec.Command("bash", "-c", `loadtest() { printf '%s\0' "$@"; }; `+command).Output()
		require.NoError(t, err)
		assert.Equal(t, strings.Join(args, "\x00")+"\x00", string(out))
	}
}

func TestCredentialsAreFoundByNameAndByShape(t *testing.T) {
	for _, flags := range [][]string{
		{"--extra-body", `{"user_jwt":"SECRET"}`},
		{"--extra-body", `{"meta":{"sessionId":"SECRET","token_v2":["SECRET"],"accesstoken":"SECRET"}}`},
		{"--extra-body", `{"session":1234000}`},
		{"--extra-body", `{"properties":{"api_key":"SECRET","auth":{"value":"SECRET"}}}`},
		{"--extra-body", `{"user":"as eyJhbGciOiJub25lIn0.SECRET.sig today"}`},
		{"--extra-body", `{"a":"Bearer SECRET0123456","b":"sk-SECRET0123456789abc","c":"https://me:SECRET@host"}`},
		{"--extra-body", `{"a":"q8ZrSECRETx2LmV7nB4cK9dW1sYh"}`},
		{"--extra-body", `{"a":"the key is SECRET-1"}`},
		{"--extra-body", `{"APIKey":"SECRET","IDToken":"SECRET","cache_api_key":"SECRET","tags":[{"key":"password","value":"SECRET"}]}`},
		{"--extra-body", `{"base":"https://h/v1?a=b&api_key=SECRET-2","meta":"{\"token\": \"SECRET-3\"}","h":"Basic SECRETaHVudGVyMg=="}`},
		{"--note", "server=vllm serve m --api-key SECRET-2", "--note", "env=HF_TOKEN=SECRET-3"},
		{"--note", "hf_token=SECRET"},
		{"--note", "from=hf_SECRET0123456789abc"},
		{"--note", "used=SECRET-1", "--label", "with-SECRET-1"},
		{"--url", "http://server.invalid/SECRET-1/v1"},
	} {
		virtual(t, func(r *rig) {
			r.env["LOADTEST_API_KEY"] = "SECRET-1"
			r.serve(&mock{})
			res := r.run("-c 1 -n 1 --out run --csv=rows.csv", flags...)
			require.Equal(r, 0, res.code, res.stderr)
			assert.NotRegexp(r, "SECRET|1234000[^0-9]*session|session[^0-9]*1234000", r.everything(res), flags)
		})
	}
}

func TestAPlainWordAsAKeyIsStillHiddenInAServersMessage(t *testing.T) {
	virtual(t, func(r *rig) {
		r.env["LOADTEST_API_KEY"] = "test"
		r.serve(&mock{answer: func(w *reply, _ int) { w.send(`{"error":"the latest key was test."}`) }})
		assert.Equal(r, "the latest key was REDACTED.", r.level(3, "-c 1 -n 1").Errors[0].Example)
	})
}

func TestRunsThatShareACSVWriteOneHeaderAndWholeRows(t *testing.T) {
	r := actual(t)
	require.Equal(t, 0, r.run("--sim -c 1 -n 1 --output-tokens 1 --warmup 0 --out run").code)
	header, row, _ := strings.Cut(r.run("report run --csv -").stdout, "\n")
	const rounds, runs = 20, 8
	for round := range rounds {
		file := fmt.Sprintf("%d.csv", round)
		var wg sync.WaitGroup
		for range runs {
			own := *r
			wg.Go(func() { own.run("report run --csv=" + file) })
		}
		wg.Wait()
		require.Equal(t, header+"\n"+strings.Repeat(row, runs), r.read(file))
	}
}
