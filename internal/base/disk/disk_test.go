package disk

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	writes = regexp.MustCompile(`^(os|ioutil|syscall|unix|flock)\.(Creat(e|eTemp)?|OpenFile|` +
		`WriteFile|TempFile|Mk(dir\w*|fifo)|Rename|Remove(All)?|Rmdir|Unlink|Link|Symlink|` +
		`Truncate|CopyFS|Edit|Transform|New)$`)
	reads = regexp.MustCompile(`^os\.(Open|ReadFile|OpenRoot|OpenInRoot)$`)
	// readsNoInput are the files that may open one without noting it: the system's, or a result that is to be replaced.
	readsNoInput = []string{
		"internal/profile/llama/contention.go",
		"internal/results/store/fit.go", "internal/results/store/folder.go", "internal/results/store/sweep.go",
	}
)

func TestNoOtherPackageWritesAFileOrOpensAnInput(t *testing.T) {
	t.Chdir("../../..")
	checked := 0
	for _, root := range []string{"cmd", "internal", "pkg", "scenarios"} {
		require.NoError(t, fs.WalkDir(os.DirFS("."), root, func(path string, _ fs.DirEntry, err error) error {
			isCode := strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")
			if !isCode || strings.HasPrefix(path, "internal/base/disk/") || strings.HasPrefix(path,
				"internal/testutil/") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				return err
			}
			checked++
			for name := range qualifiedNames(file) {
				assert.NotRegexp(t, writes, name, "%s must write through package disk", path)
				if !slices.Contains(readsNoInput, path) {
					assert.NotRegexp(t, reads, name, "%s must open its inputs through package disk", path)
				}
			}
			return nil
		}))
	}
	assert.Greater(t, checked, 100)
}

func qualifiedNames(file *ast.File) map[string]bool {
	names := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if pkg, ok := selector.X.(*ast.Ident); ok {
				names[pkg.Name+"."+selector.Sel.Name] = true
			}
		}
	}
	return names
}

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestAFileThatIsReadLateIsStillSpared(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, Replace("cat.png", text("a cat")))
	end := Begin()
	require.NoError(t, Reserve("html", "cat.png"))
	_, err := ReadFile("./cat.png")
	require.NoError(t, err)
	assert.ErrorContains(t, CheckReserved(), `--html: writing "cat.png" would destroy the input "./cat.png"`)
	assert.Error(t, Replace("cat.png", text("a page")))
	_, err = Append("cat.png")
	assert.Error(t, err)
	assert.Equal(t, "a cat", read(t, "cat.png"))

	end()
	assert.NoError(t, Replace("cat.png", text("a page")), "it is no input of the next command")
}

func TestAFailedWriteLeavesTheOldFileAlsoBehindALink(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("file", []byte("old"), 0o600))
	require.NoError(t, os.Symlink("file", "link"))
	broken := errors.New("broken")
	assert.ErrorIs(t, Replace("link", func(w io.Writer) error { return errors.Join(text("half")(w), broken) }), broken)
	assert.Equal(t, "old", read(t, "file"))

	require.NoError(t, Replace("link", text("new")))
	assert.Equal(t, "new", read(t, "file"))
	info, err := os.Stat("file")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
	left, _ := filepath.Glob("*")
	assert.Equal(t, []string{"file", "link"}, left)
}

func TestAFolderHasOneHolderAtATime(t *testing.T) {
	t.Chdir(t.TempDir())
	var holders, claims atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 20 {
				if folder, err := Claim("shared"); err == nil {
					claims.Add(1)
					assert.Equal(t, int32(1), holders.Add(1))
					assert.Error(t, CheckIdle("shared"))
					holders.Add(-1)
					folder.Release()
				}
			}
		})
	}
	all.Wait()
	assert.Positive(t, claims.Load())
}

func TestAJournalCatchesUpOnceThereIsRoom(t *testing.T) {
	t.Chdir(t.TempDir())
	j, err := NewJournal("journal")
	require.NoError(t, err)
	add := func(s string) { require.NoError(t, text(s)(j)) }
	add("a")
	require.NoError(t, j.Flush())

	writable := j.file
	j.file, err = os.Open("journal") // every write to it fails
	require.NoError(t, err)
	add("b")
	assert.ErrorAs(t, j.Flush(), new(*WriteError))
	add("c")
	require.NoError(t, j.file.Close())

	j.file = writable
	require.NoError(t, j.Close())
	assert.Equal(t, "abc", read(t, "journal"))
}

func TestASharedFileHasOneWriterAtATime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "rows.csv")
	const writers, each = 4, 25
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range each {
				f, err := Append(path)
				if !assert.NoError(t, err) {
					return
				}
				before, _ := f.Stat()
				runtime.Gosched()
				assert.NoError(t, f.Truncate(before.Size()+1)) // two at once would lose a byte
				assert.NoError(t, f.Close())
			}
		})
	}
	all.Wait()
	assert.Len(t, read(t, path), writers*each)
	left, _ := os.ReadDir(dir)
	assert.Len(t, left, 1, "no lock is left behind")
}
