package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAdviceForAnUnknownTraceWorks(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.write("own.csv", "When;Ask;Out;Owner\n3;\xbf\xf3\xb3ty;5;a\n4,5;b;6;b\n")
		line := "--warmup 0 --trace own.csv"
		for _, step := range [][2]string{
			{"(its columns: When, Ask, Out, Owner); say which is which, as in --map", " --map time=when,prompt=ask --map output-tokens=out"},
			{"give it with --time-unit", " --time-unit s"},
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code)
			assert.Contains(r, res.stderr, step[0])
			line += step[1]
		}
		assert.Subset(r, codes(r.level(0, line)), []string{"unused_fields", "encoding_guessed"})

		m.log = nil
		assert.NotContains(r, codes(r.level(0, line+" --encoding CP1250")), "encoding_guessed")
		require.Len(r, m.log, 2)
		assert.Equal(r, []any{"żółty ", 5, 1500 * time.Millisecond}, []any{m.log[0].Prompt, m.log[0].MaxTokens, m.log[1].At.Sub(m.log[0].At)})
	})
}

func TestEachClassMapsItsOwnFile(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.write("both.csv", "left,right,n\nl,r,7\n")
		r.write("mix.yaml", `
map: {output-tokens: n}
unique: never
classes:
  - {name: a, dataset: both.csv, map: {prompt: left}}
  - {name: b, dataset: both.csv, map: prompt=right}
`)
		r.json(0, "run mix.yaml -c 1 -n 20 --warmup 0")
		sent := map[string]int{}
		for _, a := range m.log {
			sent[a.Prompt] = a.MaxTokens
		}
		assert.Equal(r, map[string]int{"l ": 7, "r ": 7}, sent)
	})
}

func TestFileFlagsThatCannotApply(t *testing.T) {
	virtual(t, func(r *rig) {
		for line, want := range map[string]string{
			"--map prompt=a":                        "add --dataset FILE or --trace FILE",
			"--dataset a --time-unit s":             "are for a trace",
			"--dataset a --map promt=a":             "with one of prompt, time",
			"--dataset a --column a --map prompt=a": "leave out one",
			"--dataset a --encoding klingon":        "is not a known encoding",
			"--trace a --time-unit fortnights":      "try s, ms, us or ns",
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.Contains(r, res.stderr, want)
		}
	})
}
