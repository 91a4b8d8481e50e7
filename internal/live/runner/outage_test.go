package runner_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

const sec = time.Second

// restart breaks the open connections at one time from now, and refuses new ones until another.
func restart(r *rig.Rig, from, to time.Duration) {
	dial, began := r.Dial, time.Now()
	r.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		now := time.Since(began)
		if now >= from && now < to {
			return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
		}
		c, err := dial(ctx, network, address)
		if now < from {
			time.AfterFunc(from-now, func() { _ = c.Close() })
		}
		return c, err
	}
}

// troubled serves a reply in 200 ms, but between two times from now does something else first.
func troubled(r *rig.Rig, from, to time.Duration, trouble func(w *mock.Reply, left time.Duration) (goOn bool)) {
	began := time.Now()
	r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
		if now := time.Since(began); now < from || now >= to || trouble(w, to-now) {
			w.Stream(2, 100*ms)
		}
	}})
}

func fails(w *mock.Reply, _ time.Duration) bool {
	w.Sleep(ms) // or a closed loop would never let virtual time go on
	w.WriteHeader(http.StatusInternalServerError)
	return false
}

func hangs(w *mock.Reply, left time.Duration) bool {
	w.Sleep(left)
	return true
}

const brief = " --output-tokens 2 --prompt-tokens 8 --warmup 0 --metrics-url off "

func assertOutage(r *rig.Rig, l *results.Level, from, to time.Duration) {
	r.Helper()
	assert.Equal(r, results.StoppedDuration, l.Stopped)
	require.Len(r, l.Incidents, 1)
	assert.Equal(r, results.IncidentOutage, l.Incidents[0].Kind)
	assert.InDelta(r, from.Seconds(), l.Incidents[0].From.Seconds(), 1)
	assert.InDelta(r, to.Seconds(), l.Incidents[0].To.Seconds(), 1)
}

func TestAnOpenLoopKeepsItsScheduleThroughARestart(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 0, 0, nil)
		restart(r, 30*sec, 40*sec)
		run := r.JSON(1, "--rate 4 --arrivals even -d 2m"+brief)
		l := run.Levels[0]
		assertOutage(r, l, 30*sec, 40*sec)
		assert.Equal(r, []int{480, 40, 40}, []int{l.Requests.Sent, l.Requests.Failed, l.Incidents[0].Requests})
		assert.Regexp(r, `^\d\d:\d\d:30, outage of 9.\d s, 40 requests, normal at once$`,
			rig.Said(run.Answer, "Incident"))
	})
}

func TestUsersBackOffInAnOutage(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 10*sec, 30*sec, fails)
		l := r.Level(1, "-c 2 -d 40s --max-outage 25s --turns 2"+brief)
		assertOutage(r, l, 10*sec, 30*sec)
		assert.Less(r, l.Requests.Failed, 150, "without a wait it would be 40,000")
	})
}

func TestALongerOutageEndsTheRunAndIsStillTold(t *testing.T) {
	t.Parallel()
	for limit, after := range map[string]time.Duration{
		"-d 3m": 18 * sec, "-n 600": 30 * sec, "": 5 * sec, "-d 3m --max-outage 1m": 60 * sec,
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			troubled(r, 20*sec, time.Hour, fails)
			run := r.JSON(3, "--rate 2 --arrivals even"+brief+limit)
			assert.InDelta(r, (20*sec + after).Seconds(), run.Levels[0].Duration, 1, limit)
			assert.Contains(r, run.Error, "--max-outage")
			assert.Regexp(r, "outage of .* not yet normal at the end", rig.Said(run.Answer, "Incident"))
		})
	}
}

func TestALongRunThatNeverSucceedsStopsSoon(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 0, time.Hour, fails)
		assert.Less(r, r.Run("--rate 5 -d 12h"+brief).Took, 10*sec)
	})
}

func TestAnOutageAtTheEndOfALevelIsWaitedOut(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 0, 0, nil)
		restart(r, 17*sec, 27*sec)
		run := r.JSON(1, "--rate 4,5 -d 20s --max-outage 15s"+brief)
		require.Len(r, run.Levels, 2)
		assert.Zero(r, run.Levels[1].Requests.Failed)
	})
}

func TestAServerThatHangs(t *testing.T) {
	t.Parallel()
	const load = "--rate 5 --arrivals even -d 80s --max-outage 40s" + brief
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 20*sec, 50*sec, hangs)
		l := r.Level(1, load+"--timeout 10s")
		assertOutage(r, l, 20*sec, 50*sec)
		assert.InDelta(r, 150, l.Incidents[0].Requests, 1, "a third of them outlasted it")
	})
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 20*sec, 50*sec, hangs)
		l := r.Level(1, load+"--max-in-flight 50")
		assert.Equal(r, results.StoppedDuration, l.Stopped)
		assert.InDelta(r, 100, l.Requests.Unsent, 2)
		require.Len(r, l.Incidents, 1)
		assert.InDelta(r, 30, l.Incidents[0].Length().Seconds(), 0.5)
		assert.InDelta(r, 150, l.Incidents[0].Requests, 2)
	})
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 20*sec, time.Hour, hangs)
		run := r.JSON(3, load+"--max-in-flight 50")
		assert.InDelta(r, 60, run.Levels[0].Duration, 1)
	})
}

func TestASearchDoesNotOutlastAnOutage(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		res := r.Run("capacity --slo ttft<1s --max-outage 1m")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "would blame an outage on the load")
	})
}

func TestProgressTellsTheTimeTheStageAndAnOutage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		troubled(r, 15*sec, 22*sec, fails)
		r.Write("s.yaml", "stages: [{name: calm, rate: 2, duration: 15s}, {name: busy, rate: 5, duration: 10s}]")
		began := time.Now()
		said := r.Run("run s.yaml --max-outage 1m --no-save" + brief).Stderr
		assert.Regexp(r, began.Format("15:04")+`:10, staged load, stage "calm" \(1 of 2\), 10s, 15s left`, said)
		assert.Regexp(r, `stage "busy" \(2 of 2\).*every request has failed for [45]s, giving up at 1m`, said)
	})
}

// behindAGateway lists its models all along, while from one time to another trouble meets every request for a reply.
func behindAGateway(r *rig.Rig, from, to time.Duration, trouble func(*mock.Reply, time.Duration) bool) {
	began, server := time.Now(), &mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, 100*ms) }}
	r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		now := time.Since(began)
		if req.Method == http.MethodGet || now < from || now >= to ||
			trouble(&mock.Reply{ResponseWriter: w, Ctx: r.Context()}, to-now) {
			server.ServeHTTP(w, req)
		}
	}))
}

func TestARunWhoseServerNeverCameBackDoesNotPass(t *testing.T) {
	t.Parallel()
	const load = "-c 2 -d 100s --timeout 20s --slo errors<20%" + brief
	for _, trouble := range []func(*mock.Reply, time.Duration) bool{fails, hangs} {
		rig.Fileless(t, func(r *rig.Rig) {
			behindAGateway(r, 93*sec, time.Hour, trouble)
			assert.Contains(r, r.JSON(3, load).Error, "the server was lost in mid-run")
		})
		rig.Fileless(t, func(r *rig.Rig) {
			behindAGateway(r, 93*sec, 102*sec, trouble)
			assert.Len(r, r.Level(0, load).Incidents, 1)
		})
	}
}

func TestAHangThatFailsRequestsIsNoColdStart(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		troubled(r, 50*sec, 68*sec, hangs)
		l := r.Level(0, "--rate 2 -d 200s --timeout 5s"+brief)
		assert.Equal(r, results.CauseStalls, l.Diagnosis.Cause)
	})
}
