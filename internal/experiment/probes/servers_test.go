package probes

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/model/fit"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// otherServer is a batching server that shares no code with the model's engine. Times are in milliseconds.
type otherServer struct {
	// step is the time for so many decoding requests that hold so many tokens, and so many prompt tokens.
	step                     func(decoding, held, prompt float64) float64
	slots, budget, kvTokens  int
	prefillFirst, hasNoCache bool
	overhead, jitter         float64
	rng                      *rand.Rand
}

// shapes are step costs that the model's sum does not have. Each takes about 1 for a lone request.
var shapes = map[string]func(perUser, perToken float64) func(decoding, held, prompt float64) float64{
	"roofline": func(perUser, perToken float64) func(n, held, prompt float64) float64 {
		return func(n, held, prompt float64) float64 { return max(1+held*perUser/2000, perToken*prompt+perUser*n) }
	},
	"root": func(perUser, perToken float64) func(n, held, prompt float64) float64 {
		return func(n, _, prompt float64) float64 {
			return 1 + 4*perUser*math.Sqrt(n) + 2*perToken*math.Pow(prompt, 0.9)
		}
	},
	"square": func(perUser, perToken float64) func(n, held, prompt float64) float64 {
		return func(n, held, prompt float64) float64 {
			return 1 + perUser*n*(0.3+perUser*n/2) + held*perUser/3000 + perToken*prompt*(1+prompt/8000)
		}
	},
	"padded": func(perUser, perToken float64) func(n, held, prompt float64) float64 {
		return func(n, _, prompt float64) float64 {
			return 1 + perUser*float64(int(1)<<bits.Len(uint(max(n, 1)-1))) + perToken*64*math.Ceil(prompt/64)
		}
	},
}

type otherRequest struct {
	workload.Scripted
	due, first, last, gap float64
	read, made            int
}

// serve runs a script in a closed loop, or with no users at its own times.
func (s *otherServer) serve(script []workload.Scripted, users int) []*otherRequest {
	all := make([]*otherRequest, len(script))
	for i, r := range script {
		all[i] = &otherRequest{Scripted: r, due: float64(r.At) / 1e6}
		if users > 0 && i >= users {
			all[i].due = math.Inf(1)
		}
		if r.Repeats > 0 && !s.hasNoCache {
			all[i].read = r.Prompt - 1
		}
	}
	var running []*otherRequest
	now, next, released, reserved := 0.0, 0, users, 0
	for next < len(all) || len(running) > 0 {
		if len(running) == 0 {
			now = max(now, all[next].due+s.overhead)
		}
		for ; next < len(all) && all[next].due+s.overhead <= now && len(running) < s.slots; next++ {
			need := all[next].Prompt + all[next].Output
			if s.kvTokens > 0 && len(running) > 0 && reserved+need > s.kvTokens {
				break
			}
			running, reserved = append(running, all[next]), reserved+need
		}
		running = s.runStep(running, &now, func(r *otherRequest) {
			if reserved -= r.Prompt + r.Output; users > 0 && released < len(all) {
				all[released].due = now
				released++
			}
		})
	}
	return all
}

// runStep moves the clock on, and returns the requests that are not yet done.
func (s *otherServer) runStep(running []*otherRequest, now *float64, done func(*otherRequest)) []*otherRequest {
	var decoding, held, prompt int
	for _, r := range running {
		if r.made > 0 {
			decoding, held = decoding+1, held+r.Prompt+r.made
			continue
		}
		chunk := min(r.Prompt-r.read, cmp.Or(s.budget, math.MaxInt)-prompt)
		r.read, prompt = r.read+chunk, prompt+chunk
	}
	stalled := s.prefillFirst && prompt > 0
	if stalled {
		decoding, held = 0, 0
	}
	*now += s.step(float64(decoding), float64(held), float64(prompt)) * math.Exp(s.jitter*s.rng.NormFloat64())
	return slices.DeleteFunc(running, func(r *otherRequest) bool {
		if r.read < r.Prompt || r.made > 0 && stalled {
			return false
		}
		if r.made++; r.made == 1 {
			r.first = *now
		} else {
			r.gap = max(r.gap, *now-r.last)
		}
		if r.last = *now; r.made < r.Output {
			return false
		}
		done(r)
		return true
	})
}

// prober fits the server with a budget of its own time. spent says how much it has used.
func (s *otherServer) prober(budget time.Duration) (l *Prober, spent *time.Duration) {
	spent = new(time.Duration)
	at := func(millis float64) *stats.Time { return new(stats.Time(duration(millis))) }
	send := func(p Probe) (records []*stats.Record, _ error) {
		var end time.Duration
		for i, r := range s.serve(p.Script, p.Users) {
			if duration(r.due) > p.Within {
				continue
			}
			rec := &stats.Record{
				Seq: i, Due: *at(r.due), Sent: at(r.due), First: at(r.first), Last: at(r.last), End: *at(r.last),
				MaxGap: at(r.gap), Outcome: stats.OK,
				PromptTokens: &r.Prompt, OutputTokens: r.Output, AskedOutput: r.Output,
				Chunks: r.Output, Shared: r.Repeats > 0,
			}
			if duration(r.last) > p.Within {
				rec.Outcome, rec.First, rec.Last, rec.End = stats.Cancelled, nil, nil, stats.Time(p.Within)
			}
			records, end = append(records, rec), max(end, time.Duration(rec.End))
		}
		*spent += end
		return records, nil
	}
	left := func() time.Duration { return budget - *spent }
	return &Prober{Fitter: new(fit.Fitter), Send: send, Left: left, MostUsers: 20_000}, spent
}
