// Package trace makes a profile from a torch.profiler trace, or from what the Python package records.
//
// Where a trace has GPU work, that is its time. A kernel belongs to the module and the step that were open when it was
// launched, since it often runs after both have returned.
package trace

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
)

// limits bound the memory, whatever the file holds.
type limits struct {
	events     int // kept: modules, steps, launches and GPU work
	valueBytes int // of one event, or one value beside the events
	nameBytes  int // of all distinct names together
}

var usualLimits = limits{events: 8_000_000, valueBytes: 32 << 20, nameBytes: 64 << 20}

// explained is an error that says what is wrong with the file, following its name, and what to do.
type explained string

func (e explained) Error() string { return string(e) }

func tooLarge(format string, args ...any) error {
	return explained("is too large: " + fmt.Sprintf(format, args...) +
		"; capture fewer steps (max_iterations in vLLM, num_steps in SGLang)")
}

const notATrace = explained("is not a torch.profiler trace; " +
	"name the .json or .json.gz that the profiler wrote (a model goes after --model, " +
	"and a saved profile after no flag)")

var endings = regexp.MustCompile(`(\.pt)?(\.trace)?(\.json)?(\.gz)?$`)

// Read streams a trace, plain or gzipped.
func Read(ctx context.Context, path string) (*profile.Profile, error) {
	f, err := profile.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	p, err := read(ctx, f, usualLimits)
	_, isExplained := errors.AsType[explained](err)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil:
		p.Label = cmp.Or(p.Method.Model, endings.ReplaceAllString(filepath.Base(path), ""))
		return p, nil
	case isExplained:
		return nil, fmt.Errorf("%s %w", path, err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s is cut short; wait until the profiler has finished writing it, and copy it again",
			path)
	}
	return nil, fmt.Errorf("%s is damaged (%s); export the trace again",
		path, human.Cut(strings.ReplaceAll(err.Error(), "callback: ", ""), 200))
}

func read(ctx context.Context, file io.Reader, l limits) (*profile.Profile, error) {
	buffered := bufio.NewReaderSize(file, 64<<10)
	var in io.Reader = buffered
	magic, _ := buffered.Peek(2)
	if string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		in = unzipped
	}
	t, err := parse(ctx, transform.NewReader(in, transform.Chain(unicode.BOMOverride(transform.Nop), backslashes{})), l)
	if err != nil {
		return nil, err
	}
	return t.profile()
}
