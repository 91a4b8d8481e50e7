package measured

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

func table(t *testing.T, text string) (*Source, error) {
	return ReadTable(t.Context(), write(t, t.TempDir(), "t.csv", text), "")
}

func TestATableWithVLLMsNames(t *testing.T) {
	s, err := table(t, `input_len,output_len,max_concurrency,request_rate,burstiness,num_prompts,completed,duration,`+
		`total_output_tokens,concurrency,p50_ttft_ms,median_tpot_ms,median_itl_ms,output_throughput
256,32,4,inf,1,40,40,3.5,,3.9,62,11.5,10.4,305
256,32,None,inf,1,40,38,3.5,760,20.5,62,11.5,10.4,305
256,32,,2.5,4,40,40,3.5,,1.1,62,11.5,10.4,305
`)
	require.NoError(t, err)
	var got []string
	for _, l := range s.Levels {
		got = append(got, fmt.Sprint(l.Load, " ", l.Arrivals, " ", l.Output, " ", l.Limit.Requests, l.Failed))
		assert.Equal(t, results.Figures{results.TTFTP50: 62, results.ITLP50: 11.5, results.TokenRate: 305}, l.Figures)
		assert.True(t, l.StartTogether && l.ClockStartsAtSend)
		assert.Zero(t, l.Limit.Duration)
	}
	want := []string{"concurrency 4 poisson 32 40 0", "concurrency 40 poisson 20 38 2", "rate 2.5/s gamma:0.5 32 40 0"}
	assert.Equal(t, want, got)
	assert.Contains(t, s.Warnings[0].Message, "were not used: concurrency, median_itl_ms.")
}

func TestATablesNumbersAreNeverGuessed(t *testing.T) {
	const header = "prompt-tokens;output-tokens;concurrency;rate;ttft_ms.p50;model\n"
	for rows, want := range map[string]string{
		"1.200;8;1;;60,5;m":                   `t.csv:2: prompt-tokens "1.200" could be thousands or a fraction`,
		"1200;8;1;;60,5;m\n1200;8;9;;1.200;m": `t.csv:3: ttft_ms.p50 "1.200" could be thousands or a fraction`,
		"1200;8;;inf;60;m":                    "t.csv:2: the row has no load",
		"1200;8;1;;60;m\n1200;8;2;;70;n":      `model is "m" in `,
	} {
		_, err := table(t, header+rows)
		assert.ErrorContains(t, err, want)
	}
	for _, figure := range []string{"98.125;m\n1200;8;2;;99.5", "98,125;m\n1200;8;2;;99,5"} {
		s, err := table(t, header+"1200;8;1;;"+figure+";m")
		require.NoError(t, err)
		assert.InDelta(t, 98.125, s.Levels[0].Figures[results.TTFTP50], 0)
	}
	s, err := table(t, header+"1 200;8,4;2;inf;60,5;m")
	require.NoError(t, err)
	l := s.Levels[0]
	assert.Equal(t, "1200 8 concurrency 2 true", fmt.Sprint(l.Prompt, " ", l.Output, " ", l.Load, " ", l.StartTogether))
}
