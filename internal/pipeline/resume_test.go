package pipeline_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func variantOutcomes(s *results.Sweep) (list []string) {
	for _, v := range s.Variants {
		list = append(list, v.Name+" "+v.Outcome)
	}
	return list
}

const oneRequestEach = "sweep -c 1 -n 1 --warmup 0 "

func TestALiveSweepCannotBeResumed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(w.MaxTokens, time.Second) }}
		r.Serve(m)
		const line = oneRequestEach + "--vary seed=1,2 --output-tokens 4"
		wait := r.Beside(line)
		time.Sleep(2 * time.Second)
		dirs, _ := filepath.Glob("results/*")
		require.Len(r, dirs, 1)
		same := " --out " + dirs[0]
		for _, second := range []string{line + " --resume", line + " --resume" + same, "-n 1" + same} {
			res := r.Run(second)
			assert.Equal(r, 2, res.Code, second)
			assert.Contains(r, res.Stderr, "is in use by another loadtest")
		}
		assert.Equal(r, 0, wait().Code)
		assert.Equal(r, 0, r.Run(line+" --resume").Code, "once it has ended")
		assert.Len(r, m.Log, 2)
		left, _ := filepath.Glob("results/*/*")
		assert.Len(r, left, 4, "two variants, the sweep and its page")
	})
}

func TestResumingWithOtherValuesKeepsTheEarlierVariants(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		const line = oneRequestEach + "--output-tokens 4 --repeat 2 --vary seed="
		rig.Decode[results.Sweep](r, 0, line+"1,2,3 --out s")
		require.NoError(r, os.Rename("s", "moved"))
		s := rig.Decode[results.Sweep](r, 0, line+"4,2 --resume --out moved")
		assert.Equal(r, []string{"seed=1 ok", "seed=2 ok", "seed=3 ok", "seed=4 ok"}, variantOutcomes(s))
		assert.NotContains(r, rig.Ranks(s), 0)
		assert.Equal(r, filepath.Join("moved", "seed-1"), s.Variants[0].Run)
		assert.Len(r, m.Log, 8, "only the new one was measured")
		assert.Len(r, r.Rows(r.Run("report moved --csv -").Stdout), 8)
	})
}

func TestAVariantThatCouldNotBeSavedIsTriedAgain(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{Answer: func(w *mock.Reply, n int) {
			if n == 2 { // a file in the place of its folder fails every write
				assert.NoError(r, os.RemoveAll("s/seed-2"))
				r.Write("s/seed-2", "")
			}
			w.Stream(w.MaxTokens, ms)
		}}
		r.Serve(m)
		const line = oneRequestEach + "--output-tokens 4 --vary seed=1,2,3 --out s --resume"
		for range 2 { // first at the run's end, and then at its start
			s := rig.Decode[results.Sweep](r, 3, line)
			assert.Equal(r, []string{"seed=1 ok", "seed=2 not_run", "seed=3 not_run"}, variantOutcomes(s))
			assert.True(r, s.Interrupted)
		}
		require.NoError(r, os.Remove("s/seed-2"))
		allOK := []string{"seed=1 ok", "seed=2 ok", "seed=3 ok"}
		assert.Equal(r, allOK, variantOutcomes(rig.Decode[results.Sweep](r, 0, line)))
		assert.Len(r, m.Log, 4)

		const died = `"outcome": "crashed", "log_tail": ["OSError: No space left on device"]`
		r.Write("s/sweep.json", strings.Replace(r.Read("s/sweep.json"), `"outcome": "ok"`, died, 1))
		assert.Equal(r, allOK, variantOutcomes(rig.Decode[results.Sweep](r, 0, line)))
		assert.Len(r, m.Log, 5)
	})
}

func TestRepeatsAlternateAndResumeSkipsWhatIsDone(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(w.MaxTokens, time.Second) }}
		r.Serve(m)
		order := func() (tokens []int) {
			for _, a := range m.Log {
				tokens = append(tokens, a.MaxTokens)
			}
			return tokens
		}
		const line = "sweep --vary output-tokens=2,3,4 -c 1 -n 1 --warmup 0 --repeat 2"
		r.InterruptAfter(10 * time.Second)
		res := r.Run(line)
		assert.Equal(r, 130, res.Code)
		assert.Contains(r, res.Stdout, "--resume")
		assert.Equal(r, []int{2, 3, 4, 4}, order())

		s := rig.Decode[results.Sweep](r, 0, line+" --resume")
		assert.Equal(r, []int{2, 3, 4, 4, 4, 3, 2}, order())
		assert.False(r, s.Interrupted)
		dir := filepath.Dir(s.Variants[0].Run)
		assert.Equal(r, 6, strings.Count(r.Run("report "+dir+" --csv -").Stdout, "\n")-1)
		assert.Contains(r, r.Run(line+" --out "+dir).Stderr, "add --resume")
		assert.Contains(r, r.Run(line+" --resume --seed 2 --out "+dir).Stderr, "other settings")
	})
}
