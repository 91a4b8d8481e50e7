package measured

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file reads JSON as Python programs write it, and looks values up in it.

// keys are gjson paths with spaces between them: the places where a tool's versions have put one value.
type keys string

// object holds its members apart, so that a look-up need not scan the requests, which are most of a file.
type object map[string]gjson.Result

// get returns the first value that is there and is not null.
func (o object) get(at keys) gjson.Result {
	for path := range strings.FieldsSeq(string(at)) {
		member, rest, nested := strings.Cut(path, ".")
		value := o[member]
		if nested {
			value = value.Get(rest)
		}
		if value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

// has reports whether any of the keys has a value other than false, 0 or nothing.
func (o object) has(at keys) bool {
	for path := range strings.FieldsSeq(string(at)) {
		switch o.get(keys(path)).String() {
		case "", "false", "0", "{}":
		default:
			return true
		}
	}
	return false
}

// mostCount is more than any true count, and keeps sums of counts from overflowing.
const mostCount = 1e12

func (o object) count(at keys) int { return int(min(max(o.get(at).Float(), 0), mostCount)) }

func (o object) time(at timeKeys) stats.Time { return at.of(o.get(at.keys)) }

func (at timeKeys) of(value gjson.Result) stats.Time {
	return stats.Time(value.Float() * float64(at.unit))
}

// mostBytes bounds the memory that a file takes, which is a few times its size.
var mostBytes int64 = 512 << 20

var objectStart = regexp.MustCompile(`^\s*(\[\s*)?\{`)

// readObjects returns a file's objects, whether they follow each other or are in a list.
// It returns none if the file does not begin as JSON.
func readObjects(path, encoding string) (objects []object, err error) {
	file, err := textfile.Open(path, encoding)
	if err != nil {
		return nil, nil //nolint:nilerr // it may be a workbook, and the reader of tables says what else is wrong
	}
	defer func() { _ = file.Close() }() // it was only read
	in := bufio.NewReader(file)
	start, err := in.Peek(in.Size())
	if errors.Is(err, io.EOF) && len(bytes.TrimSpace(start)) == 0 {
		return nil, fmt.Errorf("%s is empty; measure again, or leave it out", path)
	} else if !objectStart.Match(start) {
		return nil, nil
	}
	text, err := io.ReadAll(io.LimitReader(in, mostBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if int64(len(text)) > mostBytes {
		return nil, fmt.Errorf("%s is over the limit of %s; save the results without their single requests",
			path, human.Bytes(mostBytes))
	}
	quoteNonNumbers(text)
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			rest := bytes.TrimSpace(text[decoder.InputOffset():])
			line := 1 + bytes.Count(bytes.TrimSuffix(bytes.TrimRight(text, " \t\n"), rest), []byte("\n"))
			return objects, fmt.Errorf("%s:%d: the JSON that begins here is damaged or cut short (%w); "+
				"copy the file again, or remove that part", path, line, err)
		}
		for _, item := range gjson.ParseBytes(value).Array() { // an object counts as a list of one
			objects = append(objects, item.Map())
		}
	}
}

// quoteNonNumbers overwrites Python's Infinity and NaN, which JSON lacks, with strings of the same length.
func quoteNonNumbers(text []byte) {
	for i, inString := 0, false; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == '"':
			inString = !inString
		case inString && rest[0] == '\\':
			i++
		case inString:
		case bytes.HasPrefix(rest, []byte("Infinity")):
			i += copy(rest, `"inf"   `) - 1
		case bytes.HasPrefix(rest, []byte("NaN")):
			i += copy(rest, `"" `) - 1
		}
	}
}
