package textfile

import (
	"unicode/utf8"

	"golang.org/x/text/transform"
)

const byteOrderMark = '\ufeff'

// plainLines ends every line with LF, drops the byte-order marks of files that were joined, and refuses
// what is not text.
type plainLines struct {
	transform.NopResetter
	encoding string
	last     rune
}

func (p *plainLines) Transform(dst, src []byte, atEOF bool) (wrote, read int, err error) {
	const remedy = "save it as UTF-8, or name a data file's encoding, as in --encoding windows-1252 or utf-16le"
	for read < len(src) {
		if n := plainASCII(src[read:min(len(src), read+len(dst)-wrote)]); n > 0 {
			copy(dst[wrote:], src[read:read+n])
			wrote, read, p.last = wrote+n, read+n, rune(src[read+n-1])
			continue
		}
		r, size := utf8.DecodeRune(src[read:])
		switch {
		case len(dst)-wrote < size:
			return wrote, read, transform.ErrShortDst
		case r == utf8.RuneError && !atEOF && !utf8.FullRune(src[read:]):
			return wrote, read, transform.ErrShortSrc
		case r == 0:
			return wrote, read, &Error{"the text is not " + p.encoding + ", or has a stray NUL byte", remedy}
		// A decoder writes RuneError for bytes that it cannot read. UTF-8 may hold that character itself.
		case r == utf8.RuneError && (size == 1 || p.encoding != defaultEncoding):
			return wrote, read, &Error{"the text is not " + p.encoding, remedy}
		case r == '\r':
			wrote += utf8.EncodeRune(dst[wrote:], '\n')
		case r == '\n' && p.last == '\r':
		case r == byteOrderMark && (p.last == '\n' || p.last == byteOrderMark):
		default:
			wrote += utf8.EncodeRune(dst[wrote:], r)
		}
		p.last, read = r, read+size
	}
	return wrote, read, nil
}

// plainASCII counts the first bytes that need no check or change.
func plainASCII(text []byte) (n int) {
	for n < len(text) && text[n] >= ' ' && text[n] < utf8.RuneSelf {
		n++
	}
	return n
}
