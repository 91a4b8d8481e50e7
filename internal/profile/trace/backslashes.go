package trace

import (
	"bytes"
	"strings"

	"golang.org/x/text/transform"
)

// backslashes doubles each one that starts no JSON escape. PyTorch on Windows has written paths without escaping them.
// A path's \t or \n is left to become a control character, which is harmless: no path is reported.
type backslashes struct{ transform.NopResetter }

func (backslashes) Transform(dst, src []byte, atEOF bool) (wrote, read int, err error) {
	const longestEscape = len(`\u0000`)
	for read < len(src) {
		rest := src[read:]
		if len(dst)-wrote < 2 {
			return wrote, read, transform.ErrShortDst
		}
		if rest[0] != '\\' {
			plain, _, _ := bytes.Cut(rest, []byte{'\\'})
			n := copy(dst[wrote:], plain)
			wrote, read = wrote+n, read+n
			continue
		}
		if len(rest) < longestEscape && !atEOF {
			return wrote, read, transform.ErrShortSrc
		}
		if isEscape(rest) {
			wrote, read = wrote+copy(dst[wrote:], rest[:2]), read+2
		} else {
			wrote, read = wrote+copy(dst[wrote:], `\\`), read+1
		}
	}
	return wrote, read, nil
}

func isEscape(text []byte) bool {
	if len(text) >= 6 && text[1] == 'u' {
		return len(bytes.Trim(text[2:6], "0123456789abcdefABCDEF")) == 0
	}
	return len(text) >= 2 && strings.IndexByte(`"\/bfnrt`, text[1]) >= 0
}
