package rows

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
)

func save(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func gzipped(text string) string {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

var options = Options{Known: func(key string) bool { return key == "prompt" }}

func readAll(t *testing.T, paths ...string) (all []Row, places []Place, err error) {
	r, err := OpenAll(t.Context(), paths, options)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all, places, nil
		} else if err != nil {
			return nil, nil, err
		}
		all, places = append(all, row), append(places, r.Place())
	}
}

// shown gives each row as its line and its fields, as in "2 prompt=a n=1".
func shown(t *testing.T, paths ...string) (texts []string) {
	all, places, err := readAll(t, paths...)
	require.NoError(t, err)
	for i, row := range all {
		text := fmt.Sprint(places[i].Line)
		for _, f := range row {
			text += " " + f.Key + "=" + f.String()
		}
		texts = append(texts, text)
	}
	return texts
}

func TestFormatsAreToldByContent(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]string{
		"a, b\n\nc\n": {"1 prompt=a, b", "3 prompt=c"},
		"Prompt,N\n\"a,\"\"\nb\",1\nsay \"c\",2\n":     {"2 prompt=a,\"\nb n=1", `4 prompt=say "c" n=2`},
		"A title;;\n\nprompt;n;\na;1;\n;;\nb;2;\n":     {"4 prompt=a n=1", "6 prompt=b n=2"},
		"prompt\tn\na\nprompt\tn\nb\t2\n":              {"2 prompt=a n=", "4 prompt=b n=2"},
		"n|prompt\n1|a\n":                              {"2 n=1 prompt=a"},
		"// note\n{\"Prompt\": \"a\"}\n\n{\"n\": [1]}": {"2 prompt=a", "4 n=[1]"},
		"[\n {\"n\":\n 1},\n \"b\"\n]":                 {"2 n=1", "4 prompt=b"},
	} {
		assert.Equal(t, want, shown(t, save(t, "data", text)))
		assert.Equal(t, want, shown(t, save(t, "data", gzipped("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))))
	}
}

func TestAWorkbookIsReadFromItsFirstSheetWithAHeader(t *testing.T) {
	t.Parallel()
	book := excelize.NewFile()
	_, err := book.NewSheet("Data")
	require.NoError(t, err)
	require.NoError(t, book.SetCellValue("Sheet1", "A1", "Notes"))
	for i, cells := range [][]any{{"A title"}, {"Prompt", "N"}, {"a", 1.25}, {}, {"b", true}} {
		require.NoError(t, book.SetSheetRow("Data", fmt.Sprint("A", i+1), &cells))
	}
	file, err := book.WriteToBuffer()
	require.NoError(t, err)
	assert.Equal(t, []string{"3 prompt=a n=1.25", "5 prompt=b n=TRUE"}, shown(t, save(t, "data", file.String())))
}

func TestBrokenFilesNameTheLineAndTheCause(t *testing.T) {
	t.Parallel()
	const good = `{"prompt": "a"}` + "\n"
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/sheet1.xml", Method: zip.Deflate,
		UncompressedSize64: 1 << 30})
	require.NoError(t, errors.Join(err, archive.Close()))
	largePage, err := os.ReadFile("testdata/large-page.parquet")
	require.NoError(t, err)

	for want, text := range map[string]string{
		":2: the row ends before its JSON does":      good + `{"prompt": "b"` + "\n" + good,
		":3: the row is not valid JSON":              good + good + `{"prompt": "b",}`,
		`:1: "My prompts" is not a JSON object`:      "My prompts\n" + good + good,
		":2: the file ends before its list does":     "[" + good,
		":1: the row is nested over the limit of 64": `{"a":` + strings.Repeat("[", 1e6),
		`:1: both "prompt" and "Prompt"`:             "prompt,Prompt\na,b\n",
		":3: the row has 3 cells and the header 2":   "id,prompt\n1,a\n2,b, c\n",
		":3: a quote is never closed":                "id,prompt\n1,a\n2,\"b\n3,c\n",
		":1: this is a table, but no header":         "id,ask\n1,a\n2,b\n",
		":3: the text is not utf-8":                  good + good + "{\"prompt\": \"\xe9\"}",
		":2: the row is over the limit of 32 MB":     "a\n" + strings.Repeat("x", 33<<20),
		"the limit of 32 MB of text without a row":   gzipped(strings.Repeat("\n", 34<<20)),
		"the gzip data is damaged or cut short":      gzipped(strings.Repeat(good, 1e5))[:2000],
		"is a zip archive or an Excel workbook":      "PK\x03\x04",
		"expands past the limit of 128 MB":           bomb.String(),
		"Parquet file that is damaged or cut short":  "PAR1\n",
		"expands past the limit of 256 MB":           string(largePage),
	} {
		path := save(t, "data", text)
		_, _, err := readAll(t, path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func TestEachOfSeveralFilesHasItsOwnHeaderAndLines(t *testing.T) {
	t.Parallel()
	first, empty := save(t, "a", "prompt,n\na,1\n"), save(t, "b", "")
	assert.Equal(t, []string{"2 prompt=a n=1", "2 n=2 prompt=b"},
		shown(t, first, empty, save(t, "c", "n;prompt\n2;b\n")))

	broken := save(t, "d", "prompt,n\na,1\nb\n")
	_, _, err := readAll(t, first, broken)
	assert.ErrorContains(t, err, broken+":3:")
}

func TestTheFilesOfAFolderOrAPattern(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{
		"set/p-10.csv", "set/p-2.CSV.gz", "set/README.md", "set/.p.csv", "set/_meta/a.json", "set/sub/p.csv",
		"mixed/a.json", "mixed/b.parquet", "none/a.png", "[1].csv",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(in(name)), 0o777))
		require.NoError(t, os.WriteFile(in(name), nil, 0o666))
	}
	for path, want := range map[string][]string{
		"set":     {in("set/p-2.CSV.gz"), in("set/p-10.csv"), in("set/sub/p.csv")},
		"set/*p*": {in("set/p-2.CSV.gz"), in("set/p-10.csv")},
		"[1].csv": {in("[1].csv")},
	} {
		files, err := Files(in(path))
		require.NoError(t, err)
		assert.Equal(t, want, files)
	}
	for path, want := range map[string]string{
		"mixed": "'" + in("mixed/*.parquet") + "'", "none": "has no file that ends in", "*.tsv": "no file matches",
	} {
		_, err := Files(in(path))
		assert.ErrorContains(t, err, want)
	}
}
