package workload

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/pkg/client"
)

func TestCalibrationFitsAnyTokenizer(t *testing.T) {
	t.Parallel()
	for name, tokens := range map[string]func(string) int{
		"words":             func(s string) int { return len(strings.Fields(s)) },
		"bytes":             func(s string) int { return len(s) },
		"four characters":   func(s string) int { return len(s) / 4 },
		"some words in two": func(s string) int { return len(strings.Fields(s)) + strings.Count(s, "v") },
	} {
		count := func(messages []client.Message) (n int, _ error) {
			if messages[0].Role != "system" {
				n = 21 // a built-in system prompt
			}
			for _, m := range messages {
				n += 5 + tokens(m.Content)
			}
			return n, nil
		}
		scale, err := Calibrate(1, Roles{System: true}, count)
		require.NoError(t, err)
		for _, prefix := range []int{0, 300} {
			class := Class{Weight: 1, Prompt: &Length{low: 40, high: 4000}, PrefixTokens: prefix, Prefixes: 2}
			w := &Workload{Classes: []Class{class}, Servers: []Server{{Scale: scale}}}
			require.NoError(t, w.Check(t.Context()))
			source := w.Source(1)
			for range 50 {
				item, _ := source.Next()
				got, _ := count(item.Turns[0].Messages())
				assert.InDelta(t, item.Turns[0].Prompt, got, max(3, 0.02*float64(got)), name)
			}
		}
	}
}

func TestLengths(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][4]float64{ // mean, deviation, least, most
		"128": {128, 0, 128, 128}, "1..3": {2, 0.816, 1, 3}, "512~100": {512, 100, 1, 1023}, "4~100": {4, 2, 1, 7},
	} {
		l, err := ParseLength(text)
		require.NoError(t, err)
		assert.Equal(t, text, l.String())
		rng, draws := rand.New(rand.NewPCG(1, 1)), make([]float64, 10_000)
		for i := range draws {
			draws[i] = float64(l.Draw(rng))
			require.True(t, draws[i] >= want[2] && draws[i] <= want[3])
		}
		mean, sd := stat.MeanStdDev(draws, nil)
		assert.InEpsilon(t, want[0], mean, 0.02, text)
		assert.InDelta(t, want[1], sd, 0.03*want[1], text)
	}
}
