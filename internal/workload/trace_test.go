package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailedRequestsAreSkippedAndCounted(t *testing.T) {
	t.Parallel()
	const file = "Timestamp,Request tokens,Response tokens\n1,40,6\n1,0,0\n2,30,0\n3,50,8\n"
	for _, tr := range []*Trace{trace(), nil} {
		w, err := open(save(t, "t.csv", file), tr)
		require.NoError(t, err)
		source := sourceOf(w)
		for _, want := range []string{"40 words > 6", "50 words > 8"} {
			item, err := source.Next()
			require.NoError(t, err)
			assert.Equal(t, want, brief(item))
		}
		assert.Equal(t, 2, source.Skipped)
		assert.Contains(t, w.Files[0].Summary, "Skipped as failed: 2 more rows")
		source.Close()
		w.Close()
	}
}

func TestWhereNoRowHasAReplyNoneHasFailed(t *testing.T) {
	t.Parallel()
	const embeddings = "timestamp_s,input_length,output_length\n0,40,0\n1,50,0\n"
	assert.Equal(t, []string{"0s 40 1", "1s 50 1"}, replayed(t, embeddings, trace(), 0))
}

func TestBlocksMayHaveAnyID(t *testing.T) {
	t.Parallel()
	items, _ := itemsOf(t, `{"input_length": 9, "hash_ids": [9223372036854775813]}
		{"input_length": 9, "hash_ids": [9223372036854775813]}
		{"input_length": 9, "hash_ids": [9223372036854775814]}
		{"input_length": 9, "hash_ids": [-5]}
		{"input_length": 9, "hash_ids": ["9f2c"]}`, nil, FileOptions{})
	texts := map[string]bool{}
	for _, item := range items {
		texts[show(item)] = true
	}
	assert.Equal(t, show(items[0]), show(items[1]))
	assert.Len(t, texts, 4)
}

// sourceOf plays a workload's trace as it is, if it has one.
func sourceOf(w *Workload) *Source {
	if w.Trace != nil {
		return w.Replay(1, Playback{})
	}
	return w.Source(1)
}
