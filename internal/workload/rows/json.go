package rows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"

	"github.com/loadtest/loadtest/internal/base/human"
)

// jsonRows reads objects one after another, or the items of one array, without holding more than one.
//
// It only finds where each row ends, and leaves the parsing to jx. A json.Decoder cannot do that part:
// it stops at a remark between rows, reads past a row's end, and has no limit on a row's size or depth.
type jsonRows struct {
	*Reader
	inArray bool
	// open counts the lists of Options.Lists that have begun and not ended.
	open   int
	buffer []byte
}

// ErrCutShort is of a file that ends within a line and a row, as when its writer was killed.
var ErrCutShort = errors.New("the row ends before its JSON does; look for a missing quote or bracket")

func (j *jsonRows) byte() (byte, error) {
	b, err := j.in.ReadByte()
	j.size++
	if b == '\n' {
		j.lines++
	}
	return b, err
}

func (j *jsonRows) next() (Row, error) {
	for {
		j.start = j.lines + 1
		b, err := j.byte()
		switch {
		case err == io.EOF && (j.inArray || j.open > 0): //nolint:errorlint // one that is wrapped has its own message
			return nil, errors.New("the file ends before its list does, so it was cut short; fetch it again")
		case err != nil:
			return nil, err
		case b == ' ' || b == '\t' || b == '\n' || b == ',':
		case b == ']' && j.open > 0:
			j.open, j.Closes = j.open-1, true
			return j.value('{')
		case b == '[' && !j.inArray, b == ']' && j.inArray:
			j.inArray = !j.inArray
			if j.inArray {
				j.lists++
			}
		case b == '{' || b == '"' || b == '[':
			return j.value(b)
		default:
			_ = j.in.UnreadByte() // a byte was just read
			line, _ := j.line()
			if !isRemark(line) {
				const remedy = `each row looks like {"prompt": "..."}`
				return nil, fmt.Errorf("%q is not a JSON object; %s", human.Cut(line, 40), remedy)
			}
		}
	}
}

// value finds the end of the object, list or string that has begun, and then parses it.
func (j *jsonRows) value(first byte) (Row, error) {
	j.buffer = append(j.buffer[:0], first)
	depth, inString, escaped := 1, false, false
	if first == '"' {
		depth, inString = 0, true
	}
	if j.Closes {
		j.buffer = append(j.buffer, "\n\"\":null"...) // a member for the comma to follow
	}
	for last := first; depth > 0 || inString; {
		if !escaped && j.takePlain(inString) {
			last = j.buffer[len(j.buffer)-1]
		}
		b, err := j.byte()
		switch {
		case err != nil && err != io.EOF: //nolint:errorlint // as above
			return nil, err
		case err != nil && last != '\n':
			return nil, ErrCutShort
		// A brace at the start of a line begins the next row, unless this one is laid out over several lines.
		case err != nil, b == '\n' && inString, b == '{' && last == '\n' && j.buffer[1] != '\n' && first != '[':
			return nil, errors.New(ErrCutShort.Error())
		case len(j.buffer) > maxRow:
			return nil, errTooLong
		case escaped:
			escaped = false
		case inString:
			escaped, inString = b == '\\', b != '"'
		case b == '"':
			inString = true
		case b == '[' && depth == 1 && first == '{' && j.open < maxDepth && j.endsInListKey():
			j.open, j.Opens = j.open+1, true
			j.buffer, b, depth = append(j.buffer, "[]"...), '}', 0
		case b == '{' || b == '[':
			depth++
			if depth > maxDepth {
				return nil, fmt.Errorf("the row is nested over the limit of %d levels; flatten it", maxDepth)
			}
		case b == '}' || b == ']':
			depth--
		}
		j.buffer, last = append(j.buffer, b), b
	}
	if !jx.Valid(j.buffer) {
		err := json.Unmarshal(j.buffer, new(any)) // the standard library explains a fault better
		return nil, fmt.Errorf("the row is not valid JSON (%w); correct it or remove it", err)
	}
	v := Value{raw: append(jx.Raw(nil), j.buffer...)}
	if first != '{' {
		return Row{{Name: Line, Key: Line, Value: v}}, nil
	}
	row, _ := v.Object()
	if j.Closes {
		row = row[1:]
	}
	return row, row.checkUnique()
}

var marks = [2][256]bool{
	{'"': true, '\n': true, '{': true, '}': true, '[': true, ']': true},
	{'"': true, '\n': true, '\\': true},
}

// takePlain takes at once the bytes that cannot end a string or a value, and reports whether there were any.
func (j *jsonRows) takePlain(inString bool) bool {
	isMark := &marks[0]
	if inString {
		isMark = &marks[1]
	}
	buffered, _ := j.in.Peek(j.in.Buffered()) // cannot fail
	n := 0
	for n < len(buffered) && !isMark[buffered[n]] {
		n++
	}
	j.buffer, j.size = append(j.buffer, buffered[:n]...), j.size+int64(n)
	_, _ = j.in.Discard(n)
	return n > 0
}

// endsInListKey reports whether the member that has just been named is one of Options.Lists.
func (j *jsonRows) endsInListKey() bool {
	name := bytes.TrimSuffix(bytes.TrimRight(j.buffer, ": \t\n"), []byte(`"`))
	name = name[bytes.LastIndexByte(name, '"')+1:]
	return len(j.options.Lists) > 0 && slices.Contains(j.options.Lists, Key(string(name)))
}
