// Package textfile reads text as people save it, and yields UTF-8 with plain line ends.
//
// It never guesses an encoding, and does not look at what the text says.
package textfile

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/loadtest/loadtest/internal/base/disk"
)

// Error says what is wrong with a file. The remedy suits a data set, and a reader of other files may give its own.
type Error struct{ Cause, Remedy string }

func (e *Error) Error() string { return e.Cause + "; " + e.Remedy }

const defaultEncoding = "utf-8"

// foreign names, by their first bytes, the files that are often mistaken for text.
var foreign = map[string]string{
	"PK\x03\x04":              "a zip archive or an Excel workbook",
	"\xd0\xcf\x11\xe0":        "an Excel workbook, in the old form or with a password",
	"PAR1":                    "Parquet",
	"ARROW1":                  "Arrow",
	"\x28\xb5\x2f\xfd":        "compressed with zstd",
	"\xfd7zXZ":                "compressed with xz",
	"BZh91AY":                 "compressed with bzip2",
	"%PDF-":                   "a PDF",
	"version https://git-lfs": "a Git LFS pointer, not the data",
}

// ParseEncoding checks the name of an encoding, and returns its usual spelling.
func ParseEncoding(name string) (string, error) {
	e, err := htmlindex.Get(name)
	if err != nil {
		return "", fmt.Errorf("%q is not a known encoding; try windows-1250, koi8-r, shift_jis, gbk or utf-8", name)
	}
	return htmlindex.Name(e)
}

// OpenBytes opens a regular file.
func OpenBytes(path string) (*os.File, error) {
	// Files are read more than once, and opening a pipe could block.
	if info, err := os.Stat(path); err != nil {
		return nil, &Error{fmt.Sprintf("cannot read %q: %v", path, errors.Unwrap(err)), "check the path"}
	} else if !info.Mode().IsRegular() {
		return nil, &Error{fmt.Sprintf("%q is a folder or a pipe", path), "name a file"}
	}
	return disk.Open(path)
}

// ReadAll returns up to limit bytes of a file's text. Its errors name the file and the line.
func ReadAll(path string, limit int64) ([]byte, error) {
	f, err := Open(path, "")
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, limit))
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, 1+bytes.Count(text, []byte("\n")), err)
	}
	return text, nil
}

// Open reads a file that may be gzipped. Its encoding is that of its byte-order mark, or else the one that is named,
// or else UTF-8.
func Open(path, encoding string) (io.ReadCloser, error) {
	f, err := OpenBytes(path)
	if err != nil {
		return nil, err
	}
	text, err := decode(path, cmp.Or(encoding, defaultEncoding), bufio.NewReaderSize(f, bufferSize))
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{text, f}, nil
}

const bufferSize = 64 << 10

func decode(path, encoding string, in *bufio.Reader) (io.Reader, error) {
	const gzipMagic, longestMagic = "\x1f\x8b", 64
	head, _ := in.Peek(len(gzipMagic))
	if string(head) == gzipMagic {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, &Error{fmt.Sprintf("%s is a damaged gzip file (%v)", path, err), "fetch it again"}
		}
		in = bufio.NewReaderSize(gzipErrors{unzipped}, bufferSize)
	}
	head, err := in.Peek(longestMagic)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s cannot be read: %w", path, err)
	}
	for magic, what := range foreign {
		if bytes.HasPrefix(head, []byte(magic)) {
			const remedy = "save it as CSV, JSON Lines or text, plain or gzipped, or as plain Parquet or xlsx"
			return nil, &Error{path + " is " + what, remedy}
		}
	}
	named, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, err
	}
	decoder := unicode.BOMOverride(named.NewDecoder())
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")):
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder() // BOMOverride lacks these two marks
	case named == unicode.UTF8:
		decoder = unicode.BOMOverride(transform.Nop) // UTF-8's own decoder would hide bad bytes
	}
	return transform.NewReader(transform.NewReader(in, decoder), &plainLines{encoding: encoding, last: '\n'}), nil
}

type gzipErrors struct{ io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &Error{fmt.Sprintf("the gzip data is damaged or cut short (%v)", err), "fetch it again"}
	}
	return n, err
}
