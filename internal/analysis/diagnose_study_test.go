//go:build study

package analysis_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// drawn is a server that is not a first-come queue, with a load for it.
type drawn struct {
	server http.Handler
	line   string
	// cause is what slows its requests; "unknown" is never wrong.
	cause results.Cause
	// slo is truly met, in the long run, only if met is set.
	slo string
	met bool
}

type draws struct {
	*rand.Rand
	seed uint64
	step time.Duration
}

func (d draws) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

func (d draws) seconds(low, high float64) time.Duration {
	return time.Duration(d.between(low, high) * float64(time.Second))
}

// rate is a share of what so many slots can serve, with replies of five tokens.
func (d draws) rate(slots int, load float64) string {
	return fmt.Sprintf("--rate %.3f", load*float64(slots)/(5*d.step.Seconds()))
}

// overloaded has an SLO that the favoured requests would meet, though the load cannot be kept up.
func overloaded(order func(a, b *mock.Waiter) int) func(draws) drawn {
	return func(d draws) drawn {
		slots := 2 + d.IntN(4)
		return drawn{
			mock.Queueing(slots, d.step, order), d.rate(slots, d.between(1.15, 1.6)) + " --output-tokens 2..8",
			"queueing", "ttft<3s@p50", false,
		}
	}
}

var otherServers = map[string]func(draws) drawn{
	"newest first":       overloaded(mock.NewestFirst),
	"priority by length": overloaded(mock.ShortestFirst),
	"newest first, not overloaded": func(d draws) drawn {
		slots := 2 + d.IntN(4)
		return drawn{
			mock.Queueing(slots, d.step, mock.NewestFirst), d.rate(slots, d.between(0.7, 0.85)), "queueing",
			"ttft<3s@p75", true,
		}
	},
	"hang": func(d draws) drawn {
		return drawn{mock.Hanging(3+d.IntN(8), d.IntN(3), d.step), "--rate 8 --grace 2s", "stalls", "ttft<1s", false}
	},
	"pause": func(d draws) drawn {
		period := d.seconds(8, 25)
		return drawn{
			mock.Pausing(period, time.Duration(float64(period)*d.between(0.2, 0.35)), d.step),
			fmt.Sprint("--rate ", 2+d.IntN(15)), "stalls", "ttft<500ms", false,
		}
	},
	"quota": func(d draws) drawn {
		return drawn{
			mock.RefusingGateway(d.between(5, 100), 4, d.step), fmt.Sprint("--rate ", 8+d.IntN(5)), "errors",
			"ttft<1s", false,
		}
	},
	"token-bucket gateway": func(d draws) drawn {
		return drawn{
			mock.HoldingGateway(d.between(5, 60), 6, d.step), fmt.Sprint("--rate ", 9+d.IntN(5)), "queueing",
			"ttft<10s", false,
		}
	},
	"drift": func(d draws) drawn {
		growth := d.between(0.005, 0.05)
		server := mock.Paced(func(uptime time.Duration, n int) time.Duration {
			return mock.Noisy(time.Duration(float64(d.step)*(1+growth*uptime.Seconds())), d.seed, n)
		})
		return drawn{server, "-c 1,2,4", "none", "ttft<5s", true}
	},
	"slow replica": func(d draws) drawn {
		slow, replicas := time.Duration(float64(d.step)*d.between(1.6, 4)), 2+d.IntN(3)
		server := mock.Paced(func(_ time.Duration, n int) time.Duration {
			if n%replicas == 0 {
				return mock.Noisy(slow, d.seed, n)
			}
			return mock.Noisy(d.step, d.seed, n)
		})
		return drawn{server, []string{"-c 4", "--rate 8"}[d.IntN(2)], "uneven", "ttft<5s", true}
	},
	"preemption": func(d draws) drawn {
		return drawn{
			mock.Preempting(60+d.IntN(30), d.step, d.IntN(2) == 0), "-c 6 --output-tokens 30", "preemption",
			"gap<1s", false,
		}
	},
	"autoscaler": func(d draws) drawn {
		return drawn{
			mock.Autoscaling(2, 6, d.step, d.seconds(8, 15)), d.rate(2, d.between(1.5, 2)), "queueing",
			"ttft<30s", true,
		}
	},
}

func TestStudyServersThatAreNotAFirstComeQueue(t *testing.T) {
	const each = 20
	var wrongVerdicts, wrongCauses, all int
	for name, draw := range otherServers {
		var conclusive, wrongVerdict, named, wrongCause int
		for seed := range uint64(each) {
			for _, limit := range []string{" -d 40s", " --settle -d 60s"} {
				rig.Virtual(t, func(r *rig.Rig) {
					d := draws{Rand: rand.New(rand.NewPCG(seed, 9)), seed: seed}
					d.step = d.seconds(0.05, 0.1)
					c := draw(d)
					r.Serve(c.server)
					if !strings.Contains(c.line, "--output-tokens") {
						c.line += " --output-tokens 5"
					}
					line := fmt.Sprintf("--prompt-tokens 16 -q %s --slo %s --seed %d --no-save --json", c.line,
						c.slo, seed) + limit
					var run results.Run
					require.NoError(r, json.Unmarshal([]byte(r.Run(line).Stdout), &run))
					l := run.Levels[len(run.Levels)-1]
					v := l.SLOs[0]
					if v.Conclusive {
						conclusive++
						// Under overload, a miss is as right as no verdict.
						if *v.Met != c.met {
							wrongVerdict++
							r.Logf("%s, %s: %+v", name, line, v)
						}
					}
					switch d := l.Diagnosis; d.Cause {
					case c.cause:
						named++
					case "unknown":
					default:
						wrongCause++
						r.Logf("%s, %s: %+v", name, line, d)
					}
				})
			}
		}
		t.Logf("%s, of %d: %d conclusive, %d wrongly; the cause right in %d, wrong in %d", name, 2*each, conclusive,
			wrongVerdict, named, wrongCause)
		wrongVerdicts, wrongCauses, all = wrongVerdicts+wrongVerdict, wrongCauses+wrongCause, all+2*each
	}
	assert.LessOrEqual(t, 20*wrongVerdicts, all)
	assert.LessOrEqual(t, 20*wrongCauses, all)
}

func TestStudyASteadyServerIsRarelySaidToDrift(t *testing.T) {
	const runs = 60
	var drifts, uneven int
	for seed := range uint64(runs) {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate(fmt.Sprintf("slots=16,step=40ms,per-sequence=10ms,prefill=1ms,jitter=0.1,seed=%d", seed))
			load := []string{"-c 2", "-c 8", "--rate 2", "--rate 4"}[seed%4]
			l := r.Level(0, fmt.Sprintf(
				"%s -d 40s --seed %d --prompt-tokens 16..128 --output-tokens 6..12 -q --no-save", load, seed))
			if slices.Contains(rig.Codes(l), "drift") {
				drifts++
			}
			if l.Diagnosis.Cause == "uneven" {
				uneven++
			}
		})
	}
	t.Logf("of %d runs on a batching server, %d warned of drift and %d were called uneven", runs, drifts, uneven)
	assert.LessOrEqual(t, 20*max(drifts, uneven), runs)
}

func TestStudyDiagnosisOnAGridOfPlantedCauses(t *testing.T) {
	const each = 40
	var right, slotsRight int
	for _, cause := range plantedCauses {
		for seed := range uint64(each) {
			d, slots := diagnoseOne(t, cause, 100+seed)
			if d.Cause == cause {
				right++
			}
			if d.Slots != nil && *d.Slots == slots {
				slotsRight++
			}
		}
	}
	t.Logf("the cause is right in %d of %d, and the slots in %d of %d", right, each*len(plantedCauses),
		slotsRight, each)
	assert.GreaterOrEqual(t, float64(right), 0.95*each*float64(len(plantedCauses)))
	assert.GreaterOrEqual(t, float64(slotsRight), 0.95*each, "of the set-ups that queue")
}
