package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestTheAdviceForAnUnknownTraceWorks(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("own.csv", "When;Ask;Out;Owner\n3;\xbf\xf3\xb3ty;5;a\n4,5;b;6;b\n")
		line := "--warmup 0 --trace own.csv"
		for _, step := range [][2]string{
			{"own.csv:2: the text is not utf-8", " --encoding CP1250"},
			{"(its columns: When, Ask, Out, Owner); say which is which, as in --map",
				" --map time=when,prompt=ask --map output-tokens=out"},
			{"give it with --time-unit", " --time-unit s"},
		} {
			res := r.Run(line)
			assert.Equal(r, 2, res.Code)
			assert.Contains(r, res.Stderr, step[0])
			line += step[1]
		}
		assert.Contains(r, rig.Codes(r.Level(0, line)), "unused_fields")
		require.Len(r, m.Log, 2)
		assert.Equal(r, []any{"żółty ", 5, 1500 * time.Millisecond},
			[]any{m.Log[0].Prompt, m.Log[0].MaxTokens, m.Log[1].At.Sub(m.Log[0].At)})
	})
}

func TestEachClassMapsItsOwnFile(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("both.csv", "left,right,n\nl,r,7\n")
		r.Write("mix.yaml", `
map: {output-tokens: n}
unique: never
classes:
  - {name: a, dataset: both.csv, map: {prompt: left}}
  - {name: b, dataset: both.csv, map: prompt=right}
`)
		r.JSON(0, "run mix.yaml -c 1 -n 20 --warmup 0")
		sent := map[string]int{}
		for _, a := range m.Log {
			sent[a.Prompt] = a.MaxTokens
		}
		assert.Equal(r, map[string]int{"l ": 7, "r ": 7}, sent)
	})
}

func TestFileFlagsThatCannotApply(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for line, want := range map[string]string{
			"--map prompt=a":                        "add --dataset FILE or --trace FILE",
			"--dataset a --time-unit s":             "are for a trace",
			"--dataset a --map promt=a":             "with one of prompt, time",
			"--dataset a --column a --map prompt=a": "leave out one",
			"--dataset a --encoding klingon":        "is not a known encoding",
			"--trace a --time-unit fortnights":      "try s, ms, us or ns",
		} {
			res := r.Run(line)
			assert.Equal(r, 2, res.Code, line)
			assert.Contains(r, res.Stderr, want)
		}
	})
}
