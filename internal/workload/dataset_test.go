package workload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFolderOrAPatternIsOneDataSet(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	image, err := os.ReadFile("testdata/red.png")
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o777))
	for name, text := range map[string]string{
		"README.md":          "not a prompt",
		"red.png":            string(image),
		"data/part-2.jsonl":  `{"version": 1}` + "\n" + `{"prompt": "a", "session_id": "s"}`,
		"data/part-10.jsonl": `{"version": 1}` + "\n" + `{"prompt": "b", "session_id": "s"}` + "\n" + `{"prompt": "c"}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	for _, path := range []string{dir, filepath.Join(dir, "data", "part-*")} {
		items, err := onePass(path)
		require.NoError(t, err)
		assert.Equal(t, []string{"a > 128 | b > 128", "c > 128"}, items)
	}

	last := filepath.Join(dir, "data", "part-11.jsonl")
	require.NoError(t, os.WriteFile(last, []byte(`{"prompt": "d", "image": "red.png"}`), 0o666))
	w, err := open(dir, nil)
	require.NoError(t, err, "media may lie anywhere under the folder")
	assert.Contains(t, w.Files[0].Summary, "(3 files) has 4 rows")

	require.NoError(t, os.WriteFile(last, []byte(`{"prompt": "d"}`+"\n"+`{"prompt": 5}`), 0o666))
	_, err = open(dir, nil)
	assert.ErrorContains(t, err, last+":2: prompt is not text")
}

func TestToolsGetNamesThatServersTake(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 70)
	assert.Equal(t,
		map[string]string{"a.b": "a_b_2", "a b": "a_b_3", long: long[:64], long + "y": long[:62] + "_2"},
		ValidToolNames([]string{"a.b", "a_b", "a b", long, long + "y"}))

	const call = `{"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "math.sum"}}]}`
	fileCase{
		file: `{"messages": [` + call +
			`, {"role": "user", "content": "math.sum"}], "tools": [{"name": "math.sum"}], ` +
			`"tool_choice": {"function": {"name": "math.sum"}}}`,
		want: []string{"assistant: {content:,role:assistant,tool_calls:[{function:{name:math_sum}}]} + math.sum + " +
			"{tool_choice:{function:{name:math_sum}},tools:[{type:function,function:{name:math_sum}}]} > 128"},
	}.check(t, nil)
}

func TestAnEmptyTurnIsPassedOver(t *testing.T) {
	t.Parallel()
	const turn = `[{"role": "user", "content": "a"}]`
	fileCase{
		file: `{"question": [[], ` + turn + `, [], ` + turn + `]}`, want: []string{"a > 128 | a > 128"},
	}.check(t, nil)
}
