// Package rows streams the rows of a text, CSV, JSON, Parquet or xlsx file, which it tells apart by content.
//
// It knows nothing of what the fields mean. Where a file could be read in two ways, it says so and does not guess.
package rows

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/loadtest/loadtest/internal/base/textfile"
)

// The limits of one row.
const (
	maxRow   = 32 << 20
	maxDepth = 64
)

var errTooLong = errors.New("the row is over the limit of 32 MB; look for a missing line end, quote or bracket")

var errNoRow = errors.New("the limit of 32 MB of text without a row was passed, counted after any unpacking; remove the blank lines, or fetch the file again")

// Options say how to read a file.
type Options struct {
	// Known says whether a key names a column. A table's header is the first line that has such a one.
	Known func(key string) bool
	// Encoding is that of a text file, if the user named one.
	Encoding string
	// Cache, if set, makes the same file quicker to open again.
	Cache *Cache
}

// Reader yields a file's rows.
type Reader struct {
	// Skipped is the number of lines of text above a table's header.
	Skipped int
	// FileSize is in bytes, as the file is stored.
	FileSize int64
	// Lists counts the JSON arrays of rows that have begun.
	Lists int
	// Sheet is the one that is read of a workbook, and OtherSheets are the rest.
	Sheet       string
	OtherSheets []string

	ctx   context.Context
	path  string
	file  io.Closer
	text  *textfile.File // nil for Parquet and xlsx
	in    *bufio.Reader
	next  func() (Row, error)
	lines int // read so far
	start int // the line on which the last row began
	size  int64
	// sinceRow is the text that was taken in while looking for the next row.
	sinceRow int
}

// Open recognises the file. Reading ends with the context's error once that is done.
func Open(ctx context.Context, path string, o Options) (*Reader, error) {
	file, err := textfile.OpenBytes(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{ctx: ctx, path: path, file: file}
	if info, err := file.Stat(); err == nil {
		r.FileSize = info.Size()
	}
	var magic [4]byte
	_, _ = file.ReadAt(magic[:], 0) // a shorter file is text
	switch string(magic[:]) {
	case "PAR1":
		err = r.openParquet(file)
	case "PK\x03\x04":
		err = r.openWorkbook(o.Known, cmp.Or(o.Cache, new(Cache)))
	default:
		r.Close()
		err = r.openText(o)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) openText(o Options) (err error) {
	if r.text, err = textfile.OpenAs(r.path, o.Encoding); err != nil {
		return err
	}
	const sample = 256 << 10
	r.file, r.in, r.start = r.text, bufio.NewReaderSize(r.guard(r.text), sample), 1
	head, peekErr := r.in.Peek(sample) // any error comes again when its line is reached
	lines := strings.SplitN(string(head), "\n", 101)
	if len(lines) > 1 && (len(lines) > 100 || peekErr == nil) {
		lines = lines[:len(lines)-1]
	}
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(r.path), ".gz"))
	namedTable := extension == ".csv" || extension == ".tsv"
	if isJSON(lines) && !headerAboveJSON(lines, o.Known, namedTable) || strings.Contains(extension, "json") && !hasHeader(lines, o.Known) {
		r.next = (&jsonRows{Reader: r}).next
		return nil
	}
	r.next, err = r.table(lines, o.Known, namedTable)
	if err != nil && peekErr != nil && !errors.Is(peekErr, io.EOF) {
		r.start, err = len(lines), peekErr
	}
	return r.Wrap(err)
}

// guard ends a search for a row that goes on too long, as in a small gzip file of endless blank lines.
// It also repeats an error, which a Peek would otherwise swallow.
func (r *Reader) guard(text io.Reader) io.Reader {
	const readAhead = 1 << 20
	var err error
	return readerFunc(func(p []byte) (n int, _ error) {
		if err == nil && r.sinceRow > maxRow+readAhead {
			err = errNoRow
		}
		if err = cmp.Or(err, r.ctx.Err()); err == nil {
			n, err = text.Read(p)
		}
		r.sinceRow += n
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?((\[\s*)?\{\s*(["'}]|$)|\[\s*(\]\s*$|$|"))`)

// isJSON also says yes if most lines are, so that a stray first line is reported and not taken for prompts.
func isJSON(lines []string) bool {
	seen, objects := 0, 0
	for _, line := range lines {
		line = strings.TrimSpace(line)
		if line == "" || isRemark(line) {
			continue
		}
		seen++
		if jsonStart.MatchString(line) {
			objects++
			if seen == 1 {
				return true
			}
		}
	}
	return 2*objects > seen
}

// headerAboveJSON tells a table whose first column holds JSON from JSON Lines.
func headerAboveJSON(lines []string, known func(string) bool, namedTable bool) bool {
	for _, line := range lines {
		if jsonStart.MatchString(line) {
			break
		}
		if names, _ := header(line, known); !isRemark(line) && (len(names) > 1 || names != nil && namedTable) {
			return true
		}
	}
	return false
}

func isRemark(line string) bool {
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "```")
}

// Next returns the next row, or io.EOF. Other errors name the file and the line.
func (r *Reader) Next() (Row, error) {
	r.sinceRow = 0
	row, err := r.next()
	if err == io.EOF { //nolint:errorlint // one that is wrapped is a file cut short
		return nil, err
	}
	return row, r.Wrap(err)
}

// Wrap adds the file, and the line of the last row, to an error.
func (r *Reader) Wrap(err error) error { return r.WrapAt(r.start, err) }

// WrapAt adds the file and a line to an error.
func (r *Reader) WrapAt(line int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", r.path, line, err)
}

// Line is where the last row began. In Parquet and xlsx it is the row's number.
func (r *Reader) Line() int { return r.start }

// Guessed returns the first line so far that was taken for Windows-1252, or 0.
func (r *Reader) Guessed() int {
	if r.text == nil {
		return 0
	}
	return r.text.Guessed()
}

// Size is the number of bytes of text read so far.
func (r *Reader) Size() int64 { return r.size }

// Close closes the file.
func (r *Reader) Close() { _ = r.file.Close() }

// line reads a line, without its end.
func (r *Reader) line() (string, error) {
	var long []byte
	for {
		part, err := r.in.ReadSlice('\n')
		r.size += int64(len(part))
		if errors.Is(err, bufio.ErrBufferFull) || long != nil {
			long = append(long, part...)
			part = long
		}
		switch {
		case len(part) > maxRow:
			return "", errTooLong
		case err == nil, err == io.EOF && len(part) > 0:
			r.lines++
			return string(bytes.TrimSuffix(part, []byte("\n"))), nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		}
	}
}

// filledLine reads the next line that is not blank, and starts a row there.
func (r *Reader) filledLine() (string, error) {
	for {
		buffered, _ := r.in.Peek(r.in.Buffered()) // cannot fail
		empty, _ := r.in.Discard(len(buffered) - len(bytes.TrimLeft(buffered, "\n")))
		r.lines, r.size = r.lines+empty, r.size+int64(empty)
		r.start = r.lines + 1
		if line, err := r.line(); err != nil || strings.TrimSpace(line) != "" {
			return line, err
		}
	}
}

func (r *Reader) textRow() (Row, error) {
	line, err := r.filledLine()
	return Row{{Name: Line, Key: Line, Value: Value{text: strings.TrimSpace(line)}}}, err
}
