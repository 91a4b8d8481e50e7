package cli

import (
	"context"
	"encoding/pem"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestEachFaultEndsAsItsOwnKindOfError(t *testing.T) {
	for fault, kind := range map[string]string{
		"error": "http_500", "throttle": "rate_limited", "error-event": "error_event", "reset": "reset",
		"truncate": "truncated", "malformed": "malformed", "stall": "timeout",
	} {
		for _, api := range []string{"chat", "ollama", "anthropic", "responses"} {
			virtual(t, func(r *rig) {
				r.simulate(fault + "-rate=0.3")
				l := r.level(1, "-c 4 -n 30 --output-tokens 10 --timeout 1s --slo ttft<1s --api "+api)
				require.Len(r, l.Errors, 1)
				assert.Equal(r, kind, l.Errors[0].Kind, api)
				assert.Equal(r, stats.Requests{Sent: 30, OK: 30 - l.Errors[0].Count, Failed: l.Errors[0].Count}, l.Requests)
				assert.Equal(r, 10*l.Requests.OK, l.Tokens.Output, "a failure earns no tokens")
				assert.Equal(r, float64(l.Requests.OK)/30, *l.SLOs[0].Attainment, "and is a miss")
			})
		}
	}
}

func TestWhenEverythingFailsTheRunStopsEarly(t *testing.T) {
	for name, fail := range map[string]func(*reply){
		"http_500": func(w *reply) { w.WriteHeader(http.StatusInternalServerError) },
		"timeout":  func(w *reply) { w.sleep(time.Hour) },
	} {
		virtual(t, func(r *rig) {
			r.serve(&mock{answer: func(w *reply, n int) {
				if n <= 20 {
					w.stream(2, ms)
				} else {
					fail(w)
				}
			}})
			res := r.run("--rate 10,20 -d 10m --timeout 3s --out run")
			assert.Equal(r, 3, res.code)
			assert.Less(r, res.took, 15*time.Second)
			assert.Contains(r, res.stderr, "every request failed for 5s ("+name)
			assert.Contains(r, res.stdout, "rate 10/s: 17 of")
			assert.Equal(r, "failing", r.level(3, "report run").Stopped)
		})
	}
}

func TestAServerThatShedsLoadIsNotGivenUp(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=1,queue=1,step=100ms")
		l := r.level(1, "--rate 5 -d 3m --warmup 0")
		assert.Equal(r, "duration", l.Stopped)
		assert.Contains(r, codes(l), "shedding")
	})
}

// failDials makes every connection after a while fail, and breaks those that are open.
func (r *rig) failDials(after time.Duration, errno syscall.Errno, breakOpen bool) {
	dial, deadline := r.dial, time.Now().Add(after)
	r.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !time.Now().Before(deadline) {
			return nil, os.NewSyscallError("connect", errno)
		}
		c, err := dial(ctx, network, address)
		if breakOpen {
			time.AfterFunc(time.Until(deadline), func() { _ = c.Close() })
		}
		return c, err
	}
}

func TestAServerThatDiesExits3(t *testing.T) {
	for _, limit := range []string{"-n 30", "-d 1m"} {
		virtual(t, func(r *rig) {
			r.serve(&mock{})
			r.failDials(time.Second, syscall.ECONNREFUSED, true)
			run := r.json(3, "-c 2,4 --no-fail "+limit)
			require.Len(r, run.Levels, 1)
			assert.Positive(r, run.Levels[0].Requests.OK)
			assert.Regexp(r, `(server was lost in mid-run|every request failed for 5s) \((connect|reset): `, run.Error)
		})
	}
}

func TestRunningOutOfFilesIsNotBlamedOnTheServer(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, time.Minute) }})
		r.failDials(time.Second, syscall.EMFILE, false)
		run := r.json(3, "--rate 10 --warmup 0")
		assert.Contains(r, run.Error, "no fault of the server; raise ulimit -n")
		assert.Equal(r, []int{0, 1}, []int{run.Levels[0].Requests.Failed, run.Levels[0].Requests.Unsent})
		assert.Contains(r, codes(run.Levels[0]), "client_limited")
	})
}

func TestAnOpenLoopStopsAtItsLimitInFlight(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.sleep(time.Hour) }})
		run := r.json(3, "--rate 100 -d 1h --max-in-flight 200 --warmup 0")
		assert.Contains(r, run.Error, "limit of 200 requests in flight")
		assert.Equal(r, stats.Requests{Sent: 200, Cancelled: 200, Unsent: 1}, run.Levels[0].Requests)
	})
}

func TestAnInterruptReportsAndSaves(t *testing.T) {
	for _, load := range []string{"-c 4,8", "--rate 4,8", "--rate 50 -c 4"} {
		virtual(t, func(r *rig) {
			r.simulate("step=10ms")
			r.interruptAfter(10 * time.Second)
			res := r.run(load + " -d 1h --out run --slo ttft<1us")
			assert.Equal(r, 130, res.code)
			assert.Equal(r, 10*time.Second, res.took)
			assert.Contains(r, res.stdout, "INTERRUPTED")
			run := r.json(1, "report run")
			require.Len(r, run.Levels, 1)
			n := run.Levels[0].Requests
			assert.True(r, run.Interrupted && n.OK > 0 && n.Cancelled > 0 && n.Failed == 0, "%+v", n)
			assert.Len(r, r.records("run"), n.Sent+n.Unsent)
		})
	}
}

func TestEndlessStreamsHoldTheNextLevelOnlyForTheGrace(t *testing.T) {
	virtual(t, func(r *rig) {
		var onDisk atomic.Int64
		r.serve(&mock{answer: func(w *reply, n int) {
			if n <= 2 && n%2 == 0 {
				for w.ctx.Err() == nil {
					w.tokens(1, time.Second)
				}
				return
			}
			if saved, err := store.Read("run"); err == nil && len(saved.Levels) == 2 {
				onDisk.Store(int64(saved.Levels[0].Requests.Cancelled))
			}
			w.stream(2, time.Second)
		}})
		run := r.json(0, "-c 2,1 -d 5s --grace 3s --warmup 0 --out run")
		assert.InDelta(r, 8, (run.Levels[1].Start - run.Levels[0].Start).Seconds(), 0.1)
		assert.EqualValues(r, 1, onDisk.Load(), "the finished level was already saved")
	})
}

func TestTheNextLevelWaitsForWorkThatWasAbandoned(t *testing.T) {
	virtual(t, func(r *rig) {
		// Like llama-server, it goes on with requests whose clients have hung up.
		slot, m := make(chan struct{}, 1), &mock{}
		r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				body, _ := io.ReadAll(req.Body)
				req.Body = io.NopCloser(strings.NewReader(string(body)))
				slot <- struct{}{}
				time.Sleep(time.Second)
				<-slot
			}
			m.ServeHTTP(w, req)
		}))
		run := r.json(0, "-c 20,1 -d 3500ms --grace 0s --warmup 0 --output-tokens 2")
		assert.Less(r, *run.Levels[1].TTFT.Max, 1100.0)
		time.Sleep(time.Minute)
	})
}

func TestHundredsOfTinyLevelsAllFinish(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		run := r.json(0, "-n 2 --output-tokens 2 --no-save --rate 100"+strings.Repeat(",100", 199))
		require.Len(r, run.Levels, 200)
		for _, l := range run.Levels {
			assert.Equal(r, stats.Requests{Sent: 2, OK: 2}, l.Requests)
		}
	})
}

func TestAFolderThatCannotBeWritten(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.write("file", "")
		for _, flags := range []string{"--out file/run", "--csv file/rows.csv"} {
			assert.Equal(r, 3, r.run("-c 1 "+flags).code)
			assert.Empty(r, m.log, "found before any load")
		}

		m.answer = func(w *reply, _ int) {
			_ = os.RemoveAll("run")
			w.stream(2, ms)
		}
		res := r.run("-c 1 -n 3 --out run")
		assert.Equal(r, 3, res.code)
		assert.Contains(r, res.stdout, "3 of 3 requests ok")
		assert.NotContains(r, res.stdout, "Saved")
		assert.Contains(r, res.stderr, "the run cannot be saved")
	})
}

// everything returns all that a command printed and wrote.
func (r *rig) everything(res result) string {
	text := res.stdout + res.stderr
	require.NoError(r, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			text += r.read(path)
		}
		return err
	}))
	return text
}

func TestSecretsAreNeverWritten(t *testing.T) {
	virtual(t, func(r *rig) {
		r.env["LOADTEST_API_KEY"], r.env["OPENAI_API_KEY"] = "SECRET-key", "SECRET-vendor"
		m := &mock{}
		m.answer = func(w *reply, n int) {
			if n%2 == 0 {
				w.stream(2, ms)
				return
			}
			w.send(`{"error":%q}`, strings.Join([]string{w.Headers.Get("Authorization"), w.Headers.Get("X-Key"), "SECRET-query SECRET-body SECRET-pw"}, " "))
		}
		r.serve(m)
		res := r.run("-c 1 -n 4 --csv --save-text --url http://me:SECRET-pw@server.invalid?key=SECRET-query&api-version=7",
			"--header=X-Key: SECRET-header", "--extra-body", `{"metadata":{"api_key":"SECRET-body"}}`)
		assert.Equal(r, 1, res.code, res.stderr)
		all := r.everything(res)
		assert.Contains(r, all, "api-version=7")
		assert.Contains(r, all, "Basic REDACTED REDACTED REDACTED REDACTED REDACTED")
		assert.NotContains(r, all, "SECRET")

		delete(r.env, "LOADTEST_API_KEY")
		r.run("-c 1 -n 1 --no-save")
		assert.Empty(r, m.log[len(m.log)-1].Headers.Get("Authorization"), "a vendor's key goes only to that vendor")

		for _, line := range []string{
			"--url ftp://me:SECRET@host", "--url http://me:SEC/RET@host", "--url host:0?key=SECRET", "--header SECRET", "--header X-Key: SECRET",
			"--api-key-env sk-SECRET", "--api-key=SECRET", "--api-key SECRET", `--extra-body {"key":"SECRET"`, "http://me:SECRET@host",
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.NotContains(r, res.stderr, "RET", line)
		}
	})
}

func TestAServersTextCannotControlTheTerminal(t *testing.T) {
	virtual(t, func(r *rig) {
		const hostile = `\u001b[2J\u009b31m\u0007\r\u202eX`
		m := &mock{answer: func(w *reply, _ int) { w.sleep(3 * time.Second); w.send(`{"error":"` + hostile + `"}`) }}
		r.serve(routes(m, map[string]string{models: `200{"data":[{"id":"` + hostile + `"}]}`}))
		for _, line := range []string{"-c 1 -n 3", "-c 1 --model other", "-c 1 -n 1 --csv -"} {
			res := r.run(line)
			assert.Contains(r, res.stdout+res.stderr, "[2J")
			assert.False(r, strings.ContainsAny(res.stdout+res.stderr, "\x1b\u009b\a\r\u202e"), line)
		}
	})
}

func TestHTTPSAndHTTP2(t *testing.T) {
	r := actual(t)
	var version atomic.Int64
	simulator := r.simulator("quick")
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			version.Store(int64(req.ProtoMajor))
		}
		simulator.ServeHTTP(w, req)
	}))
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	line := "-c 2 -n 4 --output-tokens 2 --warmup 0 --url " + s.URL

	res := r.run(line)
	assert.Equal(t, 3, res.code)
	assert.Contains(t, res.stderr, "--ca-cert FILE")
	for flags, want := range map[string]int64{" --ca-cert ca.pem": 2, " --insecure": 2, " --insecure --http 1.1": 1} {
		assert.Equal(t, 4, r.level(0, line+flags).Requests.OK)
		assert.Equal(t, want, version.Load(), flags)
	}
}
