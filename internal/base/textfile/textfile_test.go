package textfile

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func save(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(data), 0o666))
	return path
}

func read(t *testing.T, data, encoding string) (string, error) {
	f, err := Open(save(t, data), encoding)
	require.NoError(t, err)
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(f)
	return string(text), err
}

func TestTheEncodingIsThatOfTheMarkOrOfTheName(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ data, encoding, want string }{
		{"é\r\nb\rc\n", "", "é\nb\nc\n"},
		{"\ufeffa\n\ufeffb", "", "a\nb"},
		{"a\ufffd", "", "a\ufffd"},
		{strings.Repeat("語\r\n", 5000), "", strings.Repeat("語\n", 5000)}, // across the ends of buffers
		{"\xff\xfe\xe9\x00", "", "é"},
		{"\xfe\xff\x00\xe9", "", "é"},
		{"\xff\xfe\x00\x00\xe9\x00\x00\x00", "", "é"},
		{"\x00\x00\xfe\xff\x00\x00\x00\xe9", "", "é"},
		{"\xe9\x00", "utf-16le", "é"},
		{"\xbf\xf3\xb3ty", "windows-1250", "żółty"},
		{"\x8c\xea", "shift_jis", "語"},
		{"\ufeffé", "windows-1252", "é"},
	} {
		text, err := read(t, c.data, c.encoding)
		require.NoError(t, err, c.want)
		assert.Equal(t, c.want, text)
	}
}

func TestOtherBytesAreRefusedAtTheirLine(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"a\ncaf\xe9\n", "é\r\n\xe9", "\ufeffa\n\xff", "a\nb\x00", "a\n\xe8\xaa"} {
		_, err := ReadAll(save(t, data), 100)
		assert.ErrorContains(t, err, "file:2: the text is not utf-8", data)
		assert.ErrorContains(t, err, "--encoding")
	}
	_, err := read(t, "a\x00b\x00", "")
	assert.ErrorContains(t, err, "utf-16le")
	_, err = read(t, "\x8c\n", "shift_jis")
	assert.ErrorContains(t, err, "the text is not shift_jis")
}
