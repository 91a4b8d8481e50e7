// Package textfile reads text as people save it, and yields UTF-8 with plain line ends.
//
// It does not look at what the text says.
package textfile

import (
	"bufio"
	"bytes"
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

// foreign names files that are often mistaken for text.
var foreign = map[string]string{
	"PK\x03\x04": "a zip archive or an Excel workbook", "\xd0\xcf\x11\xe0": "an Excel workbook, in the old form or with a password", "PAR1": "Parquet", "ARROW1": "Arrow",
	"\x28\xb5\x2f\xfd": "compressed with zstd", "\xfd7zXZ": "compressed with xz", "BZh91AY": "compressed with bzip2", "%PDF-": "a PDF",
	"version https://git-lfs": "a Git LFS pointer, not the data",
}

// File is the text of a file.
type File struct {
	io.Reader
	io.Closer
	cleaner *cleaner
}

// Guessed returns the first line read so far that was taken for Windows-1252, or 0.
func (f *File) Guessed() int { return f.cleaner.legacyLine }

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

// Open reads a file that may be gzipped, in UTF-8, UTF-16, UTF-32 or Windows-1252.
func Open(path string) (*File, error) { return OpenAs(path, "") }

// OpenAs is Open for a file in the named encoding, if that is not empty.
func OpenAs(path, encoding string) (*File, error) {
	f, err := OpenBytes(path)
	if err != nil {
		return nil, err
	}
	text, err := decode(path, encoding, bufio.NewReaderSize(f, 64<<10))
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	c := &cleaner{last: '\n', line: 1, named: encoding}
	return &File{transform.NewReader(text, c), f, c}, nil
}

func decode(path, encoding string, in *bufio.Reader) (io.Reader, error) {
	if head, _ := in.Peek(2); string(head) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, &Error{fmt.Sprintf("%s is a damaged gzip file (%v)", path, err), "fetch it again"}
		}
		in = bufio.NewReaderSize(gzipErrors{unzipped}, 64<<10)
	}
	head, err := in.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s cannot be read: %w", path, err)
	}
	for magic, what := range foreign {
		if bytes.HasPrefix(head, []byte(magic)) {
			return nil, &Error{path + " is " + what, "save it as CSV, JSON Lines or text, plain or gzipped, or as plain Parquet or xlsx"}
		}
	}
	starts := func(s string) bool { return bytes.HasPrefix(head, []byte(s)) }
	var text io.Reader = in
	switch {
	case encoding == "utf-8":
	case encoding != "":
		e, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, err
		}
		text = transform.NewReader(in, unicode.BOMOverride(e.NewDecoder()))
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		text = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(in)
	case starts("\xff\xfe"), starts("\xfe\xff"), len(head) >= 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		text = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in)
	case len(head) >= 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		text = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in)
	}
	return text, nil
}

type gzipErrors struct{ io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &Error{fmt.Sprintf("the gzip data is damaged or cut short (%v)", err), "fetch it again"}
	}
	return n, err
}
