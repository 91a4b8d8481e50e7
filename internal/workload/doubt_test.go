package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatCouldBeMisreadIsRefused(t *testing.T) {
	t.Parallel()
	const rows = ",input_length,output_length,hash_ids\n0.0,9,9,[1]\n1.5,9,9,[1]\n3.25,9,9,[1]\n"
	_, err := open(save(t, "t.csv", "timestamp"+rows), &Trace{Speed: 1})
	assert.ErrorContains(t, err, "could be seconds")
	_, err = open(save(t, "t.csv", "timestamp_ms"+rows), &Trace{Speed: 1})
	assert.NoError(t, err)

	_, err = onePass(save(t, "d.csv", "prompt,output_tokens\na,8\nb,30\nTotal,38\n"))
	assert.ErrorContains(t, err, ":4: the row is the total")
	_, err = onePass(save(t, "d.csv", "prompt,output_tokens\na,8\nb,8\nTotal,9\n"))
	assert.NoError(t, err)

	_, err = onePass(save(t, "d.csv", "prompt,output_tokens\na,8\nb\n"))
	assert.ErrorContains(t, err, ":3: the row has only 1 of the header's 2 cells")

	_, err = onePass(save(t, "d.csv", "session_id,text\na,1\nb,2\na,3\n"))
	assert.ErrorContains(t, err, `d.csv:4: session "a" goes on`)
}

func TestAPromptThatLooksLikeAHeaderIsAPrompt(t *testing.T) {
	t.Parallel()
	items, err := onePass(save(t, "p.txt",
		"Hello\nHi\nDefine these terms, context, token\nWhy?\nRed, green, or blue?\nHow?\n"))
	require.NoError(t, err)
	assert.Len(t, items, 6)
}

func TestFlagsApplyToATracesRows(t *testing.T) {
	t.Parallel()
	w, err := open(save(t, "t.csv", "timestamp_ms,input_length,output_length,text\n0,500,9,\n9,,9,hello\n"),
		&Trace{Speed: 1, TooLong: Clip})
	require.NoError(t, err)
	w.Servers[0].Context, w.Classes[0].Output, w.Classes[0].Unique = 100, new(Fixed(90)), Always
	source := w.Replay(1, Playback{})
	defer source.Close()
	long, err := source.Next()
	require.NoError(t, err)
	assert.Equal(t, 92, long.Turns[0].Prompt+long.Turns[0].Output)
	text, err := source.Next()
	require.NoError(t, err)
	assert.Regexp(t, `^(\w{4} ){4}\w{4}\nhello > 90$`, show(text))
}
