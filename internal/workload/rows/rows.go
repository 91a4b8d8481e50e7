// Package rows streams the rows of a text, CSV or JSON file, which it tells apart by content.
//
// It knows nothing of what the fields mean. Where a file could be read in two ways, it says so and does not guess.
package rows

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/textfile"
)

// The limits of one row.
const (
	maxRow   = 32 << 20
	maxDepth = 64
)

var errTooLong = errors.New("the row is over the limit of 32 MB; look for a missing line end, quote or bracket")

// Key is how names are compared: without case, spaces or punctuation.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Line is the name of the one field in a row of plain text.
const Line = "prompt"

// Row is a list of named values.
type Row []Field

// Field is a cell of a table, or a member of a JSON object.
type Field struct {
	Name, Key string
	Value
}

// Get finds the first of the keys that has a value which is neither null nor blank.
func (r Row) Get(keys ...string) (Field, bool) {
	for _, key := range keys {
		for i := range r {
			if r[i].Key == key && !r[i].blank() {
				return r[i], true
			}
		}
	}
	return Field{}, false
}

// Names lists the fields, for a message.
func (r Row) Names() string {
	names := make([]string, len(r))
	for i, f := range r {
		names[i] = f.Name
	}
	return human.Cut(strings.Join(names, ", "), 120)
}

// Reader yields a file's rows.
type Reader struct {
	// Skipped is the number of lines of text above a table's header.
	Skipped int

	path  string
	file  io.Closer
	in    *bufio.Reader
	next  func() (Row, error)
	lines int // read so far
	start int // the line on which the last row began
	size  int64
}

// Open recognises the file. A table's header is the first line that names one of the known keys.
func Open(path string, known func(key string) bool) (*Reader, error) {
	file, err := textfile.Open(path)
	if err != nil {
		return nil, err
	}
	const sample = 256 << 10
	r := &Reader{path: path, file: file, in: bufio.NewReaderSize(sticky(file), sample), start: 1}
	head, peekErr := r.in.Peek(sample) // any error comes again when its line is reached
	lines := strings.SplitN(string(head), "\n", 101)
	if len(lines) > 1 && (len(lines) > 100 || peekErr == nil) {
		lines = lines[:len(lines)-1]
	}
	extension := strings.ToLower(filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")))
	if isJSON(lines) || strings.Contains(extension, "json") && !hasHeader(lines, known) {
		r.next = (&jsonRows{Reader: r}).next
	} else if r.next, err = r.table(lines, known, extension == ".csv" || extension == ".tsv"); err != nil {
		if peekErr != nil && !errors.Is(peekErr, io.EOF) {
			r.start, err = len(lines), peekErr
		}
		r.Close()
		return nil, r.Wrap(err)
	}
	return r, nil
}

// sticky repeats a reader's error, which a Peek would otherwise swallow.
func sticky(r io.Reader) io.Reader {
	var err error
	return readerFunc(func(p []byte) (n int, _ error) {
		if err == nil {
			n, err = r.Read(p)
		}
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?(\{\s*(["'}]|$)|\[\s*(\]\s*$|$|"))`)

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

func isRemark(line string) bool {
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "```")
}

// Next returns the next row, or io.EOF. Other errors name the file and the line.
func (r *Reader) Next() (Row, error) {
	row, err := r.next()
	if err == io.EOF { //nolint:errorlint // one that is wrapped is a file cut short
		return nil, err
	}
	return row, r.Wrap(err)
}

// Wrap adds the file, and the line of the last row, to an error.
func (r *Reader) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", r.path, r.start, err)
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
		r.start = r.lines + 1
		if line, err := r.line(); err != nil || strings.TrimSpace(line) != "" {
			return line, err
		}
	}
}

func (r *Reader) textRow() (Row, error) {
	line, err := r.filledLine()
	return Row{{Line, Line, Value{text: strings.TrimSpace(line)}}}, err
}
