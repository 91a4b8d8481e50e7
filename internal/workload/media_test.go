package workload

import (
	"encoding/base64"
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

func TestMediaAreSentWhereverARowNamesThem(t *testing.T) {
	t.Parallel()
	inMessage := func(part string) string { return `{"messages": [{"role": "user", "content": [` + part + `]}]}` }
	for file, want := range map[string]string{
		inMessage(`{"type": "image_url", "image_url": {"url": "red.png"}}`): "PNG",
		inMessage(`{"type": "image_url", "image_url": "red.png"}`):          "PNG",
		inMessage(`{"type": "image_url", "image_url": {"url": "https://media.example/a.png"}}`): "" +
			"{type:image_url,image_url:{url:https://media.example/a.png}}",
		`{"question": "a", "image_1": "red.png", "image_2": null, "Image 3": "red.png"}`: "a,PNG,PNG",
		`{"question": "<image 2>or<image 1>", "image_1": "red.png", "image_2": "https://media.example/a.png"}`: "" +
			"{image_url:{url:https://media.example/a.png},type:image_url},or,PNG",
	} {
		fileCase{file: file, want: []string{"{content:[" + want + "],role:user} > 128"}}.check(t, nil)
	}
	items, _ := itemsOf(t, inMessage(`{"type": "image_url", "image_url": {"url": "red.png", "detail": "low"}}`), nil,
		FileOptions{})
	assert.Contains(t, brief(items[0]), "{detail:low,url:data:image/png")
}

func TestSoundsGoInAFormThatServersTake(t *testing.T) {
	t.Parallel()
	for head, want := range map[string]string{
		"RIFF\x00\x00\x00\x00WAVEfmt ": "format:wav},type:input_audio}",
		"\xff\xfb\x90\x00":             "format:mp3},type:input_audio}",
		"fLaC\x00\x00\x00\x22":         "{audio_url:{url:data:audio/flac;base64,ZkxhQw",
	} {
		data := append([]byte(head), make([]byte, 64)...)
		for _, source := range []string{`"sound"`, `{"bytes": "` + base64.StdEncoding.EncodeToString(data) + `"}`} {
			path := save(t, "data", `{"prompt": "a", "audio": `+source+`}`)
			require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "sound"), data, 0o666))
			items, err := onePass(path)
			require.NoError(t, err)
			assert.Contains(t, shorter.Replace(items[0]), want)
		}
	}
}
