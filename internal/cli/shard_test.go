package cli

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
	"github.com/loadtest/loadtest/pkg/stats"
)

func startIn(d time.Duration) string {
	return " --start-at " + time.Now().Add(d).Format(time.RFC3339Nano)
}

// fleet runs three shards at once, saved as PREFIX0 to PREFIX2. Each is launched after its delay.
func (r *rig) fleet(prefix, line string, delays ...time.Duration) (out [3]result) {
	line += startIn(10 * time.Second)
	var wg sync.WaitGroup
	for i, delay := range append(delays, 0, 0, 0)[:3] {
		own := *r
		wg.Go(func() {
			time.Sleep(delay)
			out[i] = own.run(fmt.Sprintf("%s --shard %d/3 --out %s%[2]d", line, i, prefix))
		})
	}
	wg.Wait()
	return out
}

// arrivals lists what was asked and when, from the start of the level.
func (r *rig) arrivals(dir string, timed bool) (list []string) {
	start, records := r.level(0, "report "+dir).Start, r.records(dir)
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
			virtual(t, func(r *rig) {
				r.serve(&mock{})
				r.write("stages.yaml", "stages:\n- {rate: 1, ramp-to: 30, duration: 2s}\n- {rate: 5, duration: 2s}\n")
				var trace strings.Builder
				for i := range 20 {
					fmt.Fprintf(&trace, `{"timestamp":%d,"input_length":%d,"output_length":3}`+"\n", i*i/4*10, 40+i)
				}
				r.write("trace.jsonl", trace.String())
				r.json(0, line+" --out whole")
				for _, res := range r.fleet("s", line) {
					require.Equal(t, 0, res.code, res.stderr)
				}
				r.json(0, "merge s2 s0 s1 --out merged")
				want := r.arrivals("whole", name != "closed")
				require.GreaterOrEqual(t, len(want), 20)
				assert.Equal(t, want, r.arrivals("merged", name != "closed"))
			})
		})
	}
}

func TestAMergedRunHasTheFiguresOfTheUnshardedRun(t *testing.T) {
	for _, load := range []string{"--rate 18 -d 10s", "-c 8 -d 10s --stagger 1s", "-c 7 -n 70"} {
		virtual(t, func(r *rig) {
			r.simulate("slots=4,step=10ms,jitter=0")
			line := load + " --output-tokens 10 --slo ttft<2s"
			whole := r.level(0, line)
			r.fleet("s", line)
			merged := r.json(0, "merge s0 s1 s2 --out merged")
			l := merged.Levels[0]
			assert.Equal(t, whole.Load, l.Load)
			assert.Equal(t, whole.Requests, l.Requests, load)
			assert.Equal(t, whole.Gap.Count, l.Gap.Count, load)
			assert.Equal(t, whole.PeakInFlight, l.PeakInFlight, load)
			assert.InEpsilon(t, *whole.TTFT.P95, *l.TTFT.P95, 0.02, load)
			assert.InEpsilon(t, *whole.Throughput.OutputTokens, *l.Throughput.OutputTokens, 0.02, load)
			assert.Equal(t, whole.Diagnosis.Cause, l.Diagnosis.Cause, load)
			assert.Equal(t, codes(whole), codes(l), load)
			assert.Equal(t, "loadtest "+strings.Replace(line, "ttft<2s", "'ttft<2s'", 1), merged.Method.Command)
			assert.Equal(t, merged, r.json(0, "report merged --slo ttft<2s"), "it is an ordinary run")

			assert.FileExists(t, "merged/report.html")

			part := r.level(0, "report s1")
			assert.Contains(t, codes(part), "shard")
			assert.Equal(t, results.CauseUnknown, part.Diagnosis.Cause)
			assert.Contains(t, r.run("compare merged s1").stderr, "all against 1 of 3 shards")
		})
	}
}

func TestMergedPercentilesComeFromTheRecords(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) { w.stream(2, []time.Duration{900 * ms, 10 * ms, 10 * ms}[n%3]) }})
		r.fleet("s", "--rate 0.5 --arrivals even -n 30 --warmup 0")
		assert.InDelta(t, 900, *r.level(0, "report s2").TTFT.P50, 1)
		l := r.level(0, "merge s0 s1 s2")
		assert.InDelta(t, 10, *l.TTFT.P50, 0.1)
		assert.InDelta(t, 900, *l.TTFT.P90, 1)
		assert.Equal(t, 1, l.PeakInFlight)
	})
}

func TestShardsShareTheirPrefixesAndNothingElse(t *testing.T) {
	virtual(t, func(r *rig) {
		var rows strings.Builder
		for i := range 25 {
			fmt.Fprintln(&rows, "question number", i)
		}
		r.write("prompts.txt", rows.String())
		for _, line := range []string{"--rate 20 -n 60 --warmup 1s", "-c 4 -n 60", "-c 5 -n 60 --dataset prompts.txt --warmup 1s"} {
			m := &mock{}
			r.serve(m)
			start := time.Now().Add(10 * time.Second)
			r.fleet(strings.Fields(line)[1], line+" --output-tokens 4 --prefix-tokens 50 --prefixes 2", 0, time.Second, 2*time.Second)
			prefixes, prompts, measured := map[any]bool{}, map[any]bool{}, 0
			for _, a := range m.log {
				messages := a.Body["messages"].([]any)
				prompts[fmt.Sprint(messages[len(messages)-1])] = true
				if !a.At.Before(start) {
					prefixes[fmt.Sprint(messages[0])] = true
					measured++
				}
			}
			assert.Equal(t, 60, measured, "warm-up is over by the start")
			assert.Greater(t, len(m.log), 60)
			assert.Len(t, prompts, len(m.log), line)
			assert.Len(t, prefixes, 2, line)
		}
	})
}

func TestShardsSplitTheLimitsOfALoad(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, 100*ms) }})
		r.fleet("quota", "-c 4 --max-rate 8 -d 20s")
		assert.InEpsilon(t, 8, *r.level(0, "merge quota0 quota1 quota2").Throughput.Requests, 0.02)
		r.fleet("cap", "--rate 100 -c 5 -n 50")
		assert.Equal(t, 5, r.level(0, "merge cap0 cap1 cap2").PeakInFlight)

		out := r.fleet("few", "--rate 1 --arrivals even -d 2s")
		assert.Equal(t, 0, out[2].code, "a shard with no arrivals has not failed: %s", out[2].stderr)
		assert.Equal(t, 2, r.level(0, "merge few0 few1 few2").Requests.OK)
	})
}

func TestALateShardSaysSoAndSendsNoBurst(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		out := r.fleet("s", "--rate 3 --arrivals even -d 10s --output-tokens 2", 0, 14*time.Second)
		assert.Contains(t, oneLine(out[1].stderr), "This shard started 4")
		assert.NotContains(t, out[0].stderr, "late")
		run := r.json(1, "merge s0 s1 s2")
		l := run.Levels[0]
		assert.Equal(t, stats.Requests{Sent: 26, OK: 26, Unsent: 4}, l.Requests)
		assert.Zero(t, *l.SendLag.Max)
		assert.Equal(t, []int{1}, run.Method.Merged.Late)
		assert.Subset(t, codes(l), []string{"late_start", "warm_up_cut"})
	})
}

func TestAWarmUpGivesWayToTheStart(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		began := time.Now()
		run := r.json(0, "--rate 5 -d 2s --output-tokens 2 --warmup 1m"+startIn(3*time.Second))
		assert.True(t, run.Method.StartedAt.Equal(began.Add(3*time.Second)))
		assert.Contains(t, codes(run.Levels[0]), "warm_up_cut")
		assert.NotContains(t, codes(run.Levels[0]), "late_start")

		r.interruptAfter(time.Minute)
		res := r.run("--rate 5 --shard 0/2 --out waiting" + startIn(time.Hour))
		assert.Equal(t, result{130, res.stdout, res.stderr, time.Minute}, res)
		assert.Contains(t, r.run("merge waiting --partial").stderr, "waiting ended before its start")
	})
}

func TestMergeNamesTheShardThatIsWrong(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		const line = "--rate 5 -d 2s --output-tokens 2"
		r.json(0, line+" --out plain")
		r.fleet("old", line)
		var wg sync.WaitGroup
		for prefix, more := range map[string]string{"s": "", "seed": " --seed 2", "long": " --prompt-tokens 99"} {
			wg.Go(func() { r.fleet(prefix, line+more) })
		}
		wg.Wait()
		require.NoError(t, os.CopyFS("cut", os.DirFS("s2")))
		r.write("cut/requests.jsonl", "")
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
			res := r.run("merge --out merged " + args)
			assert.Equal(t, 2, res.code, args)
			assert.Contains(t, res.stderr, want)
			assert.NoDirExists(t, "merged")
		}
		assert.Equal(t, 2, r.run("merge s0 s1 s2 --out plain").code)

		run := r.json(0, "merge s0 s2 --partial --out merged")
		assert.True(t, run.Partial)
		assert.Equal(t, []int{1}, run.Method.Merged.Missing)
		assert.Contains(t, oneLine(r.run("report merged --slo ttft<1s").stderr), "partial: it lacks shard 1 of 3")
	})
}

func TestMergeMarksAKilledShard(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		time.AfterFunc(12*time.Second, func() { assert.NoError(t, os.CopyFS("killed", os.DirFS("s1"))) })
		r.fleet("s", "--rate 6 --arrivals even -d 5s --output-tokens 2")
		res := r.run("merge s0 killed s2")
		assert.Equal(t, 2, res.code)
		assert.Contains(t, res.stderr, "interrupted or still running: shard 1 of 3")
		run := r.json(0, "merge s0 killed s2 --partial")
		assert.True(t, run.Interrupted && run.Partial)
		assert.Contains(t, run.Levels[0].Warnings[0].Message, "it lacks the end of shard 1")
		assert.Equal(t, results.StoppedInterrupted, run.Levels[0].Stopped)
		assert.Equal(t, 24, run.Levels[0].Requests.OK)
		assert.Nil(t, run.Levels[0].Gap.P50)
	})
}

func TestShardAutoReadsTheScheduler(t *testing.T) {
	for variables, want := range map[string]string{
		"JOB_COMPLETION_INDEX=2 LOADTEST_SHARDS=3": "2/3",
		"SLURM_PROCID=1 SLURM_NTASKS=4":            "1/4",
		"SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_STEP=2 SLURM_ARRAY_TASK_COUNT=4": "2/4",
		"JOB_COMPLETION_INDEX=2":                   "set LOADTEST_SHARDS",
		"JOB_COMPLETION_INDEX=3 LOADTEST_SHARDS=3": `give "3/3"`,
		"": "auto needs",
	} {
		virtual(t, func(r *rig) {
			r.serve(&mock{})
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				r.env[name] = value
			}
			res := r.run("-c 4 -n 8 --output-tokens 2 --label fleet --shard auto" + startIn(time.Second))
			if len(want) > 3 {
				assert.Equal(t, 2, res.code)
				assert.Contains(t, res.stderr, want)
				return
			}
			shard := r.json(0, "report "+filepath.Join("results", "fleet-20000101-000001-shard"+want[:1])).Method.Shard
			assert.Equal(t, want, fmt.Sprint(shard.Index, "/", shard.Count))
		})
	}
}

func TestWhatCannotBeShardedIsRefusedBeforeAnyRequest(t *testing.T) {
	virtual(t, func(r *rig) {
		shard := " --shard 0/3" + startIn(time.Minute)
		for line, want := range map[string]string{
			"--rate 1,2" + shard:                      "a sweep cannot",
			"-n 9" + shard:                            "a sweep cannot",
			"capacity --slo ttft<1s" + shard:          "a capacity search cannot",
			"--rate 1 --settle --slo ttft<1s" + shard: "--settle cannot",
			"-c 2" + shard:                            "too small for 3 shards",
			"--rate 1 -n 2" + shard:                   "too small for 3 shards",
			"--rate 1 --shard 0/3":                    "add --start-at",
			"--rate 1 --shard 3/3":                    `"3/3" is not I/N`,
			"--rate 1 --shard=-1/3":                   `"-1/3" is not I/N`,
			"--rate 1 --start-at 2000-01-01T12:00:00": "with its zone",
			"--rate 1 -d 5s" + startIn(-time.Minute):  "1m0s ago, too late",
		} {
			res := r.run(line)
			assert.Equal(t, 2, res.code, line)
			assert.Contains(t, res.stderr, want)
		}
	})
}
