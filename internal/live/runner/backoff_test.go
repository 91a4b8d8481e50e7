package runner_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// quota lets in so many requests every 10 s. header writes the time until it lets in more.
func quota(requests int64, header func(h http.Header, wait time.Duration)) *mock.Provider {
	var window, used atomic.Int64
	start := time.Now()
	return &mock.Provider{Refuse: func(g *mock.Generation) (int, string) {
		elapsed := g.Began.Sub(start)
		now := int64(elapsed / (10 * time.Second))
		if window.Swap(now) != now {
			used.Store(0)
		}
		if used.Add(1) <= requests {
			return 0, ""
		}
		header(g.W.Header(), 11*time.Second-elapsed%(10*time.Second))
		return http.StatusTooManyRequests, "Rate limit reached."
	}}
}

func inSeconds(h http.Header, wait time.Duration) {
	h.Set("Retry-After", fmt.Sprint(int(wait.Seconds())))
}

func TestAUserWaitsOutARateLimit(t *testing.T) {
	for name, header := range map[string]func(http.Header, time.Duration){
		"seconds": inSeconds,
		"milliseconds": func(h http.Header, wait time.Duration) {
			h.Set("Retry-After-Ms", fmt.Sprint(wait.Milliseconds()))
		},
		"a date, by a clock that is an hour behind": func(h http.Header, wait time.Duration) {
			now := time.Now().UTC().Add(-time.Hour)
			h.Set("Date", now.Format(http.TimeFormat))
			h.Set("Retry-After", now.Add(wait+time.Second).Format(http.TimeFormat))
		},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(quota(20, header))
			res := r.Run("-c 8 -d 25s --output-tokens 16 --out run")
			assert.Less(r, res.Took, 27*time.Second, "no one waits past the end")
			assert.Contains(r, res.Stderr, "--max-rate")
			l := r.Level(1, "report run")
			assert.Equal(r, stats.Requests{Sent: 78, OK: 54, Failed: 24}, l.Requests, name)
			assert.Equal(r, 20.0, *l.TTFT.Max, "the wait is not latency")
		})
	}
}

func TestWithoutRetryAfterAUserBacksOffBriefly(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(quota(20, func(http.Header, time.Duration) {}))
		failed := r.Level(1, "-c 8 -d 3s --output-tokens 16").Requests.Failed
		assert.True(r, failed >= 8*5 && failed <= 8*12, failed)
	})
}

func TestNoOneWaitsOnceTheLastRequestIsSent(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(quota(8, inSeconds))
		assert.Less(r, r.Run("-c 4 -n 6 --output-tokens 16").Took, 2*time.Second)
	})
}

func TestAnOpenLoopKeepsItsScheduleUnderARateLimit(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(quota(20, inSeconds))
		l := r.Level(1, "--rate 10 --arrivals even -c 4 -d 20s --output-tokens 16")
		require.Equal(r, 200, l.Requests.Sent)
		assert.Zero(r, *l.SendLag.Max)
		assert.Contains(r, rig.Codes(l), "rate_limited")
	})
}

func TestAnOverloadInAnEventIsBackedOffFromToo(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Sleep(ms)
			w.Send(`{"error":{"type":"overloaded_error"}}`)
		}})
		assert.LessOrEqual(r, r.Level(3, "-c 4 -d 1s").Requests.Failed, 4*4)
	})
}
