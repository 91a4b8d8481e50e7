package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMediaComeOnlyFromTheDataSetsFolderOrOneThatIsNamed(t *testing.T) {
	image, err := os.ReadFile("testdata/red.png")
	require.NoError(t, err)
	top := t.TempDir()
	t.Chdir(top)
	for _, path := range []string{"set/images/own.png", "private/p.png", "set-private/p.png"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, image, 0o666))
	}
	for link, to := range map[string]string{
		"set/file.png": "private/p.png", "set/folder": "private", "set/own.png": "set/images/own.png",
	} {
		require.NoError(t, os.Symlink(filepath.Join(top, to), link))
	}
	check := func(row, source, mediaDir string) error {
		require.NoError(t, os.WriteFile("set/rows.jsonl", fmt.Appendf(nil, row, source), 0o666))
		w := &Workload{Classes: []Class{{Dataset: "set/rows.jsonl", File: FileOptions{MediaDir: mediaDir}}}}
		return w.Check(t.Context())
	}
	for _, row := range []string{
		`{"prompt": "a", "image": %q}`, `{"messages": [{"role": "user", "content": [{"type": "image", "image": %q}]}]}`,
	} {
		for _, source := range []string{"images/own.png", "../set/images/own.png", "own.png",
			filepath.Join(top, "set/own.png")} {
			assert.NoError(t, check(row, source, ""), source)
		}
		for _, source := range []string{"../private/p.png", "file.png", "folder/p.png",
			filepath.Join(top, "private/p.png")} {
			assert.ErrorContains(t, check(row, source, ""), "lies outside the data set's folder", source)
			assert.NoError(t, check(row, source, "private"), source)
		}
		assert.NoError(t, check(row, "p.png", "private"))
		assert.ErrorContains(t, check(row, "../set-private/p.png", "private"), "--media-dir")
	}
}
