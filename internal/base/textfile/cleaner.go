package textfile

import (
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
)

var (
	errEncoding = &Error{"the text is neither UTF-8 nor Windows-1252", "save it as UTF-8, or name a data file's encoding, as in --encoding windows-1251"}
	errBinary   = &Error{"there is a NUL byte, so this is not text", "save it as UTF-8"}
)

// cleaner makes every line end LF and drops byte-order marks. Unless the encoding was named, the first
// character beyond ASCII decides between UTF-8 and Windows-1252.
type cleaner struct {
	transform.NopResetter
	named string
	// These are the first lines in each encoding, or 0.
	utf8Line, legacyLine int

	line int
	last rune
	run  int // of bytes beyond ASCII
}

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (wrote, read int, err error) {
	for read < len(src) {
		if len(dst)-wrote < utf8.UTFMax {
			return wrote, read, transform.ErrShortDst
		}
		b := src[read]
		if b >= ' ' && b < utf8.RuneSelf || b == '\n' && c.last != '\r' {
			if b == '\n' {
				c.line++
			}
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
			c.line++
			wrote += utf8.EncodeRune(dst[wrote:], '\n')
		case r == '\n', r == '\ufeff' && (c.last == '\n' || c.last == '\ufeff'):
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
	case !atEOF && len(src) < 2*utf8.UTFMax:
		return 0, 0, transform.ErrShortSrc
	}
	r, size = utf8.DecodeRune(src)
	switch {
	case c.named != "" && r == utf8.RuneError && (size == 1 || c.named != "utf-8"): // a decoder's mark for bytes that it cannot read
		return 0, 0, &Error{"the text is not " + c.named, "name its encoding with --encoding, or save it as UTF-8"}
	case size > 1 && c.legacyLine == 0:
		if c.utf8Line == 0 {
			c.utf8Line = c.line
		}
		return r, size, nil
	case size > 1 && !byChance(src, size):
		return 0, 0, mixed(c.line, c.legacyLine)
	case c.utf8Line > 0:
		return 0, 0, mixed(c.utf8Line, c.line)
	}
	// Western text has accents here and there. A long run of them is another script's code page.
	const longestRun = 4
	r = charmap.Windows1252.DecodeByte(src[0])
	if c.legacyLine == 0 {
		c.legacyLine = c.line
	}
	c.run++
	if c.run > longestRun || r == utf8.RuneError || r < 0xa0 {
		return 0, 0, errEncoding
	}
	return r, 1, nil
}

// byChance reports whether a character of UTF-8 may be Windows-1252 all the same:
// a letter that ends a word and the punctuation after it, as in CAFÉ” or Spaß“.
func byChance(src []byte, size int) bool {
	_, following := utf8.DecodeRune(src[size:])
	endsWords := src[0] >= 0xc6 && src[0] != 0xe2 && src[0] != 0xef && src[0] != 0xf0
	return endsWords && following <= 1
}

func mixed(utf8Line, legacyLine int) error {
	return &Error{
		fmt.Sprintf("the file mixes encodings: line %d is UTF-8, and line %d is Windows-1252 or the like", utf8Line, legacyLine),
		"save all of it as UTF-8, or if a data file is all in one other encoding, name that with --encoding",
	}
}
