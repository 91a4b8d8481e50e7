package live_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// fleet runs three shards at once, saved as PREFIX0 to PREFIX2. Each is launched after its delay.
func fleet(r *rig.Rig, prefix, line string, delays ...time.Duration) (out [3]rig.Result) {
	line += rig.StartIn(10 * time.Second)
	var wg sync.WaitGroup
	for i, delay := range append(delays, 0, 0, 0)[:3] {
		own := *r
		wg.Go(func() {
			time.Sleep(delay)
			out[i] = own.Run(fmt.Sprintf("%s --shard %d/3 --out %s%[2]d", line, i, prefix))
		})
	}
	wg.Wait()
	return out
}

// arrivals lists what was asked and when, from the start of the level.
func arrivals(r *rig.Rig, dir string, timed bool) (list []string) {
	start, records := r.Level(0, "report "+dir).Start, r.Records(dir)
	slices.SortFunc(records, func(a, b *stats.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, rec := range records {
		if !timed || rec.Turn > 1 {
			rec.Due = start
		}
		list = append(list, fmt.Sprint(rec.Seq, rec.Due-start, rec.Stage, rec.Turn, rec.AskedPrompt, rec.AskedOutput))
	}
	return list
}

func TestShardsMakeTheArrivalsOfTheUnshardedRun(t *testing.T) {
	const lengths = " --prompt-tokens 30..90 --output-tokens 2..9"
	for name, line := range map[string]string{
		"poisson":       "--rate 20 -d 3s" + lengths,
		"even":          "--rate 20 --arrivals even -n 50" + lengths,
		"default limit": "--rate 3 --arrivals gamma:2" + lengths,
		"staged":        "run stages.yaml" + lengths,
		"replayed":      "--trace trace.jsonl --speed 2",
		"conversations": "--rate 5 -n 40 --turns 1..4" + lengths,
		"closed":        "-c 7 -n 50" + lengths,
	} {
		t.Run(name, func(t *testing.T) {
			rig.Virtual(t, func(r *rig.Rig) {
				r.Serve(&mock.Server{})
				r.Write("stages.yaml", "stages:\n- {rate: 1, ramp-to: 30, duration: 2s}\n- {rate: 5, duration: 2s}\n")
				var trace strings.Builder
				for i := range 20 {
					fmt.Fprintf(&trace, `{"timestamp_ms":%d,"input_length":%d,"output_length":3}`+"\n", i*i/4*10, 40+i)
				}
				r.Write("trace.jsonl", trace.String())
				r.JSON(0, line+" --out whole")
				for _, res := range fleet(r, "s", line) {
					require.Equal(t, 0, res.Code, res.Stderr)
				}
				r.JSON(0, "merge s2 s0 s1 --out merged")
				want := arrivals(r, "whole", name != "closed")
				require.GreaterOrEqual(t, len(want), 20)
				assert.Equal(t, want, arrivals(r, "merged", name != "closed"))
			})
		})
	}
}

func TestAMergedRunHasTheFiguresOfTheUnshardedRun(t *testing.T) {
	for _, load := range []string{"--rate 18 -d 10s", "-c 8 -d 10s --stagger 1s", "-c 7 -n 70"} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate("slots=4,step=10ms,jitter=0")
			line := load + " --output-tokens 10 --slo ttft<2s"
			whole := r.Level(0, line)
			fleet(r, "s", line)
			merged := r.JSON(0, "merge s0 s1 s2 --out merged")
			l := merged.Levels[0]
			assert.Equal(t, whole.Load, l.Load)
			assert.Equal(t, whole.Requests, l.Requests, load)
			assert.Equal(t, whole.Gap.Count, l.Gap.Count, load)
			assert.Equal(t, whole.PeakInFlight, l.PeakInFlight, load)
			assert.InEpsilon(t, *whole.TTFT.P95, *l.TTFT.P95, 0.02, load)
			assert.InEpsilon(t, *whole.Throughput.OutputTokens, *l.Throughput.OutputTokens, 0.02, load)
			assert.Equal(t, whole.Diagnosis.Cause, l.Diagnosis.Cause, load)
			assert.Equal(t, rig.Codes(whole), rig.Codes(l), load)
			assert.Equal(t, "loadtest "+strings.Replace(line, "ttft<2s", "'ttft<2s'", 1), merged.Method.Command)
			assert.Equal(t, merged, r.JSON(0, "report merged --slo ttft<2s"), "it is an ordinary run")

			assert.FileExists(t, "merged/report.html")

			part := r.Level(0, "report s1")
			assert.Contains(t, rig.Codes(part), "shard")
			assert.Equal(t, results.CauseUnknown, part.Diagnosis.Cause)
			assert.Contains(t, r.Run("compare merged s1").Stderr, "all against 1 of 3 shards")
		})
	}
}

func TestMergedPercentilesComeFromTheRecords(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Stream(2, []time.Duration{900 * ms, 10 * ms, 10 * ms}[n%3])
		}})
		fleet(r, "s", "--rate 0.5 --arrivals even -n 30 --warmup 0")
		assert.InDelta(t, 900, *r.Level(0, "report s2").TTFT.P50, 1)
		l := r.Level(0, "merge s0 s1 s2")
		assert.InDelta(t, 10, *l.TTFT.P50, 0.1)
		assert.InDelta(t, 900, *l.TTFT.P90, 1)
		assert.Equal(t, 1, l.PeakInFlight)
	})
}

func TestShardsShareTheirPrefixesAndNothingElse(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		var rows strings.Builder
		for i := range 25 {
			fmt.Fprintln(&rows, "question number", i)
		}
		r.Write("prompts.txt", rows.String())
		for _, line := range []string{
			"--rate 20 -n 60 --warmup 1s", "-c 4 -n 60", "-c 5 -n 60 --dataset prompts.txt --warmup 1s",
		} {
			m := &mock.Server{}
			r.Serve(m)
			start := time.Now().Add(10 * time.Second)
			fleet(r, strings.Fields(line)[1], line+" --output-tokens 4 --prefix-tokens 50 --prefixes 2", 0,
				time.Second, 2*time.Second)
			prefixes, prompts, measured := map[any]bool{}, map[any]bool{}, 0
			for _, a := range m.Log {
				messages := a.Body["messages"].([]any)
				prompts[fmt.Sprint(messages[len(messages)-1])] = true
				if !a.At.Before(start) {
					prefixes[fmt.Sprint(messages[0])] = true
					measured++
				}
			}
			assert.Equal(t, 60, measured, "warm-up is over by the start")
			assert.Greater(t, len(m.Log), 60)
			assert.Len(t, prompts, len(m.Log), line)
			assert.Len(t, prefixes, 2, line)
		}
	})
}

func TestShardsSplitTheLimitsOfALoad(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, 100*ms) }})
		fleet(r, "quota", "-c 4 --max-rate 8 -d 20s")
		assert.InEpsilon(t, 8, *r.Level(0, "merge quota0 quota1 quota2").Throughput.Requests, 0.02)
		fleet(r, "cap", "--rate 100 -c 5 -n 50")
		assert.Equal(t, 5, r.Level(0, "merge cap0 cap1 cap2").PeakInFlight)

		out := fleet(r, "few", "--rate 1 --arrivals even -d 2s")
		assert.Equal(t, 0, out[2].Code, "a shard with no arrivals has not failed: %s", out[2].Stderr)
		assert.Equal(t, 2, r.Level(0, "merge few0 few1 few2").Requests.OK)
	})
}

func TestALateShardSaysSoAndSendsNoBurst(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		out := fleet(r, "s", "--rate 3 --arrivals even -d 10s --output-tokens 2", 0, 14*time.Second)
		assert.Contains(t, rig.OneLine(out[1].Stderr), "This shard started 4")
		assert.NotContains(t, out[0].Stderr, "late")
		run := r.JSON(1, "merge s0 s1 s2")
		l := run.Levels[0]
		assert.Equal(t, stats.Requests{Sent: 26, OK: 26, Unsent: 4}, l.Requests)
		assert.Zero(t, *l.SendLag.Max)
		assert.Equal(t, []int{1}, run.Method.Merged.Late)
		assert.Subset(t, rig.Codes(l), []string{"late_start", "warm_up_cut"})
	})
}

func TestAWarmUpGivesWayToTheStart(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		began := time.Now()
		run := r.JSON(0, "--rate 5 -d 2s --output-tokens 2 --warmup 1m"+rig.StartIn(3*time.Second))
		assert.True(t, run.Method.StartedAt.Equal(began.Add(3*time.Second)))
		assert.Contains(t, rig.Codes(run.Levels[0]), "warm_up_cut")
		assert.NotContains(t, rig.Codes(run.Levels[0]), "late_start")

		r.InterruptAfter(time.Minute)
		res := r.Run("--rate 5 --shard 0/2 --out waiting" + rig.StartIn(time.Hour))
		assert.Equal(t, rig.Result{Code: 130, Stdout: res.Stdout, Stderr: res.Stderr, Took: time.Minute}, res)
		assert.Contains(t, r.Run("merge waiting --partial").Stderr, "waiting ended before its start")
	})
}

func TestMergeNamesTheShardThatIsWrong(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		const line = "--rate 5 -d 2s --output-tokens 2"
		r.JSON(0, line+" --out plain")
		fleet(r, "old", line)
		var wg sync.WaitGroup
		for prefix, more := range map[string]string{"s": "", "seed": " --seed 2", "long": " --prompt-tokens 99"} {
			wg.Go(func() { fleet(r, prefix, line+more) })
		}
		wg.Wait()
		require.NoError(t, os.CopyFS("cut", os.DirFS("s2")))
		r.Write("cut/requests.jsonl", "")
		for args, want := range map[string]string{
			"s0 s2":              "missing: shard 1 of 3",
			"s1":                 "missing: shards 0, 2 of 3",
			"s0 s1 s2 s1":        "shard 1 is repeated",
			"old0 s1 s2":         "old0 (shard 0) is from another run than s1: it started at",
			"s0 s1 seed2":        "seed2 (shard 2) is from another run",
			"s0 long1 --partial": "--prompt-tokens (99 against 128)",
			"s0 s1 plain":        "plain is not a shard",
			"s0 s1 cut":          "the file is incomplete",
			"s0 s1 nowhere":      "no saved run",
		} {
			res := r.Run("merge --out merged " + args)
			assert.Equal(t, 2, res.Code, args)
			assert.Contains(t, res.Stderr, want)
			assert.NoDirExists(t, "merged")
		}
		assert.Equal(t, 2, r.Run("merge s0 s1 s2 --out plain").Code)

		run := r.JSON(0, "merge s0 s2 --partial --out merged")
		assert.True(t, run.Partial)
		assert.Equal(t, []int{1}, run.Method.Merged.Missing)
		assert.Contains(t, rig.OneLine(r.Run("report merged --slo ttft<1s").Stderr),
			"partial: This run lacks shard 1 of 3")
	})
}

func TestMergeMarksAKilledShard(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		time.AfterFunc(12*time.Second, func() { assert.NoError(t, os.CopyFS("killed", os.DirFS("s1"))) })
		fleet(r, "s", "--rate 6 --arrivals even -d 5s --output-tokens 2")
		res := r.Run("merge s0 killed s2")
		assert.Equal(t, 2, res.Code)
		assert.Contains(t, res.Stderr, "interrupted or still running: shard 1 of 3")
		run := r.JSON(0, "merge s0 killed s2 --partial")
		assert.True(t, run.Interrupted && run.Partial)
		assert.Contains(t, run.Levels[0].Warnings[0].Message, "lacks the end of shard 1")
		assert.Equal(t, results.StoppedInterrupted, run.Levels[0].Stopped)
		assert.Equal(t, 24, run.Levels[0].Requests.OK)
		assert.Nil(t, run.Levels[0].Gap.P50)
	})
}

func TestShardAutoReadsTheScheduler(t *testing.T) {
	for variables, want := range map[string]string{
		"JOB_COMPLETION_INDEX=2 LOADTEST_SHARDS=3": "2/3",
		"SLURM_PROCID=1 SLURM_NTASKS=4":            "1/4",
		"SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_STEP=2 " +
			"SLURM_ARRAY_TASK_COUNT=4": "2/4",
		"JOB_COMPLETION_INDEX=2":                   "set LOADTEST_SHARDS",
		"JOB_COMPLETION_INDEX=3 LOADTEST_SHARDS=3": `give "3/3"`,
		"": "auto needs",
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(&mock.Server{})
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				r.Env[name] = value
			}
			res := r.Run("-c 4 -n 8 --output-tokens 2 --label fleet --shard auto" + rig.StartIn(time.Second))
			if len(want) > 3 {
				assert.Equal(t, 2, res.Code)
				assert.Contains(t, res.Stderr, want)
				return
			}
			shard := r.JSON(0, "report "+filepath.Join("results", "fleet-20000101-000001-shard"+want[:1])).Method.Shard
			assert.Equal(t, want, fmt.Sprint(shard.Index, "/", shard.Count))
		})
	}
}

func TestWhatCannotBeShardedIsRefusedBeforeAnyRequest(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		shard := " --shard 0/3" + rig.StartIn(time.Minute)
		for line, want := range map[string]string{
			"--rate 1,2" + shard:                         "a sweep cannot",
			"-n 9" + shard:                               "a sweep cannot",
			"capacity --slo ttft<1s" + shard:             "a capacity search cannot",
			"--rate 1 --settle --slo ttft<1s" + shard:    "--settle cannot",
			"-c 2" + shard:                               "too small for 3 shards",
			"--rate 1 -n 2" + shard:                      "too small for 3 shards",
			"--rate 1 --shard 0/3":                       "add --start-at",
			"--rate 1 --shard 3/3":                       `"3/3" is not I/N`,
			"--rate 1 --shard=-1/3":                      `"-1/3" is not I/N`,
			"--rate 1 --start-at 2000-01-01T12:00:00":    "with its zone",
			"--rate 1 -d 5s" + rig.StartIn(-time.Minute): "1m0s ago, too late",
		} {
			res := r.Run(line)
			assert.Equal(t, 2, res.Code, line)
			assert.Contains(t, res.Stderr, want)
		}
	})
}
