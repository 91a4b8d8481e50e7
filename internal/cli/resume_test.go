package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// beside starts a command, and returns a function that waits for its end.
func (r *rig) beside(line string) (wait func() result) {
	own, done := *r, make(chan result, 1)
	go func() { done <- own.run(line) }()
	return func() result { return <-done }
}

func variantOutcomes(s *results.Sweep) (list []string) {
	for _, v := range s.Variants {
		list = append(list, v.Name+" "+v.Outcome)
	}
	return list
}

const oneRequestEach = "sweep -c 1 -n 1 --warmup 0 "

func TestALiveSweepCannotBeResumed(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{answer: func(w *reply, _ int) { w.stream(w.MaxTokens, time.Second) }}
		r.serve(m)
		const line = oneRequestEach + "--vary seed=1,2 --output-tokens 4"
		wait := r.beside(line)
		time.Sleep(2 * time.Second)
		dirs, _ := filepath.Glob("results/*")
		require.Len(r, dirs, 1)
		same := " --out " + dirs[0]
		for _, second := range []string{line + " --resume", line + " --resume" + same, "-n 1" + same} {
			res := r.run(second)
			assert.Equal(r, 2, res.code, second)
			assert.Contains(r, res.stderr, "is in use by another loadtest")
		}
		assert.Equal(r, 0, wait().code)
		assert.Equal(r, 0, r.run(line+" --resume").code, "once it has ended")
		assert.Len(r, m.log, 2)
		left, _ := filepath.Glob("results/*/*")
		assert.Len(r, left, 4, "two variants, the sweep and its page")
	})
}

func TestResumingWithOtherValuesKeepsTheEarlierVariants(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		const line = oneRequestEach + "--output-tokens 4 --repeat 2 --vary seed="
		decode[results.Sweep](r, 0, line+"1,2,3 --out s")
		require.NoError(r, os.Rename("s", "moved"))
		s := decode[results.Sweep](r, 0, line+"4,2 --resume --out moved")
		assert.Equal(r, []string{"seed=1 ok", "seed=2 ok", "seed=3 ok", "seed=4 ok"}, variantOutcomes(s))
		assert.NotContains(r, ranks(s), 0)
		assert.Equal(r, filepath.Join("moved", "seed-1"), s.Variants[0].Run)
		assert.Len(r, m.log, 8, "only the new one was measured")
		assert.Len(r, r.rows(r.run("report moved --csv -").stdout), 8)
	})
}

func TestAVariantThatCouldNotBeSavedIsTriedAgain(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{answer: func(w *reply, n int) {
			if n == 2 { // a file in the place of its folder fails every write
				assert.NoError(r, os.RemoveAll("s/seed-2"))
				r.write("s/seed-2", "")
			}
			w.stream(w.MaxTokens, ms)
		}}
		r.serve(m)
		const line = oneRequestEach + "--output-tokens 4 --vary seed=1,2,3 --out s --resume"
		for range 2 { // first at the run's end, and then at its start
			s := decode[results.Sweep](r, 3, line)
			assert.Equal(r, []string{"seed=1 ok", "seed=2 not_run", "seed=3 not_run"}, variantOutcomes(s))
			assert.True(r, s.Interrupted)
		}
		require.NoError(r, os.Remove("s/seed-2"))
		allOK := []string{"seed=1 ok", "seed=2 ok", "seed=3 ok"}
		assert.Equal(r, allOK, variantOutcomes(decode[results.Sweep](r, 0, line)))
		assert.Len(r, m.log, 4)

		const died = `"outcome": "crashed", "log_tail": ["OSError: No space left on device"]`
		r.write("s/sweep.json", strings.Replace(r.read("s/sweep.json"), `"outcome": "ok"`, died, 1))
		assert.Equal(r, allOK, variantOutcomes(decode[results.Sweep](r, 0, line)))
		assert.Len(r, m.log, 5)
	})
}
