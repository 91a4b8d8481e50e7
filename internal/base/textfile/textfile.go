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
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Error says what is wrong with a file. The remedy suits a data set, and a reader of other files may give its own.
type Error struct{ Cause, Remedy string }

func (e *Error) Error() string { return e.Cause + "; " + e.Remedy }

// foreign names files that are often mistaken for text.
var foreign = map[string]string{
	"PK\x03\x04": "a zip archive or an Excel workbook", "\xd0\xcf\x11\xe0": "an Excel workbook", "PAR1": "Parquet", "ARROW1": "Arrow",
	"\x28\xb5\x2f\xfd": "compressed with zstd", "\xfd7zXZ": "compressed with xz", "BZh91AY": "compressed with bzip2", "%PDF-": "a PDF",
	"version https://git-lfs": "a Git LFS pointer, not the data",
}

// Open reads a file that may be gzipped, in UTF-8, UTF-16, UTF-32 or Windows-1252.
func Open(path string) (io.ReadCloser, error) {
	// Files are read more than once, and opening a pipe could block.
	if info, err := os.Stat(path); err != nil {
		return nil, &Error{fmt.Sprintf("cannot read %q: %v", path, errors.Unwrap(err)), "check the path"}
	} else if !info.Mode().IsRegular() {
		return nil, &Error{fmt.Sprintf("%q is a folder or a pipe", path), "name a file"}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := decode(path, bufio.NewReaderSize(f, 64<<10))
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{text, f}, nil
}

func decode(path string, in *bufio.Reader) (io.Reader, error) {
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
			return nil, &Error{path + " is " + what, "save it as CSV, JSON Lines or text, plain or gzipped"}
		}
	}
	starts := func(s string) bool { return bytes.HasPrefix(head, []byte(s)) }
	var text io.Reader = in
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		text = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(in)
	case starts("\xff\xfe"), starts("\xfe\xff"), len(head) >= 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		text = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in)
	case len(head) >= 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		text = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in)
	}
	return transform.NewReader(text, &cleaner{last: '\n'}), nil
}

type gzipErrors struct{ io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &Error{fmt.Sprintf("the gzip data is damaged or cut short (%v)", err), "fetch it again"}
	}
	return n, err
}

var (
	errEncoding = &Error{"the text is neither UTF-8 nor Windows-1252", "save it as UTF-8"}
	errBinary   = &Error{"there is a NUL byte, so this is not text", "save it as UTF-8"}
)

// cleaner makes every line end LF and drops byte-order marks. The first
// character beyond ASCII decides between UTF-8 and Windows-1252.
type cleaner struct {
	transform.NopResetter
	isUTF8, isLegacy bool
	last             rune
	run              int // of bytes beyond ASCII
}

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (wrote, read int, err error) {
	for read < len(src) {
		if len(dst)-wrote < utf8.UTFMax {
			return wrote, read, transform.ErrShortDst
		}
		b := src[read]
		if b >= ' ' && b < utf8.RuneSelf {
			dst[wrote] = b
			c.last = rune(b)
			c.run = 0
			wrote, read = wrote+1, read+1
			continue
		}
		r, size, err := c.next(src[read:], atEOF)
		switch {
		case err != nil:
			return wrote, read, err
		case r == '\r':
			wrote += utf8.EncodeRune(dst[wrote:], '\n')
		case r == '\n' && c.last == '\r', r == '\ufeff' && (c.last == '\n' || c.last == '\ufeff'):
		default:
			wrote += utf8.EncodeRune(dst[wrote:], r)
		}
		c.last, read = r, read+size
	}
	return wrote, read, nil
}

func (c *cleaner) next(src []byte, atEOF bool) (r rune, size int, err error) {
	switch {
	case src[0] == 0:
		return 0, 0, errBinary
	case src[0] < utf8.RuneSelf:
		c.run = 0
		return rune(src[0]), 1, nil
	case c.isLegacy:
	case !atEOF && !utf8.FullRune(src):
		return 0, 0, transform.ErrShortSrc
	default:
		r, size = utf8.DecodeRune(src)
		if size > 1 {
			c.isUTF8 = true
			return r, size, nil
		}
	}
	// Western text has accents here and there. A long run of them is another script's code page.
	const longestRun = 4
	r = charmap.Windows1252.DecodeByte(src[0])
	c.isLegacy = true
	c.run++
	if c.isUTF8 || c.run > longestRun || r == utf8.RuneError || r < 0xa0 {
		return 0, 0, errEncoding
	}
	return r, 1, nil
}
