package trace

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/loadtest/loadtest/internal/base/human"
)

// trace is the few events that matter, in a few bytes each. A file lists them in no useful order.
type trace struct {
	limits
	spans    []span
	launches []launch
	work     []work
	names    []string
	ids      map[string]int32
	device   string
	notes    *notes
}

// span is a call of a module, or a step, on a thread.
type span struct {
	start, end   time.Duration
	name, thread int32
}

// launch is a call into the GPU's runtime or driver.
type launch struct {
	at          time.Duration
	correlation int64
	thread      int32
	owner       int32 // the innermost span open at the time, or none
	isGraph     bool
}

// work is a kernel, a copy or a fill.
type work struct {
	start, took time.Duration
	correlation int64
	name        int32
}

const none = -1

// event is the one being read. Its buffers are reused.
type event struct {
	ph, cat, name, pid, tid, ts, dur, correlation []byte
}

// meter ends a read that is cancelled, or that has gone on for too long within one value.
type meter struct {
	io.Reader
	ctx        context.Context
	used, most int
	failure    error
}

func (m *meter) Read(p []byte) (int, error) {
	m.failure = cmp.Or(m.failure, m.ctx.Err())
	if m.failure == nil && m.used > m.most {
		m.failure = tooLarge("one value in it has over %d MiB", m.most>>20)
	}
	if m.failure != nil {
		return 0, m.failure
	}
	n, err := m.Reader.Read(p)
	m.used += n
	if err != nil && !errors.Is(err, io.EOF) {
		m.failure = err
	}
	return n, err
}

func parse(ctx context.Context, in io.Reader, l limits) (*trace, error) {
	t, m := &trace{limits: l, ids: map[string]int32{}}, &meter{Reader: in, ctx: ctx, most: l.valueBytes}
	d, found := jx.Decode(m, 64<<10), false
	var e event
	events := func(d *jx.Decoder) error {
		return d.Arr(func(d *jx.Decoder) error {
			m.used = 0
			if d.Next() != jx.Object && d.Next() != jx.Invalid {
				return notATrace
			}
			if err := e.decode(d); err != nil {
				return err
			}
			found = found || len(e.ph) > 0
			return t.keep(&e)
		})
	}
	var err error
	switch d.Next() {
	case jx.Array:
		err = events(d)
	case jx.Object:
		err = d.Obj(func(d *jx.Decoder, key string) error {
			m.used = 0
			if key == "traceEvents" && d.Next() == jx.Array {
				found = true
				return events(d)
			}
			return t.metadata(d, key)
		})
	}
	// Reading to the end also checks gzip's checksum.
	if err == nil && found && !errors.Is(d.Skip(), io.EOF) {
		err = errors.New("more follows the end of the trace")
	}
	if why, ok := errors.AsType[explained](err); ok {
		err = why
	}
	if err == nil && !found {
		err = notATrace
	}
	return t, cmp.Or(m.failure, err)
}

func (t *trace) metadata(d *jx.Decoder, key string) error {
	if key != "deviceProperties" && key != "loadtest" {
		return d.Skip()
	}
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	if key == "loadtest" {
		t.notes, err = readNotes(raw)
		return err
	}
	var devices []struct{ Name string }
	if json.Unmarshal(raw, &devices) == nil && len(devices) > 0 {
		t.device = devices[0].Name
	}
	return nil
}

func (e *event) decode(d *jx.Decoder) error {
	*e = event{e.ph[:0], e.cat[:0], e.name[:0], e.pid[:0], e.tid[:0], e.ts[:0], e.dur[:0], e.correlation[:0]}
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "ph":
			return scalar(d, &e.ph)
		case "cat":
			return scalar(d, &e.cat)
		case "name":
			return scalar(d, &e.name)
		case "pid":
			return scalar(d, &e.pid)
		case "tid":
			return scalar(d, &e.tid)
		case "ts":
			return scalar(d, &e.ts)
		case "dur":
			return scalar(d, &e.dur)
		case "args":
			if d.Next() == jx.Object {
				return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
					if string(key) == "correlation" {
						return scalar(d, &e.correlation)
					}
					return d.Skip()
				})
			}
		}
		return d.Skip()
	})
}

// scalar reads a string or a number as text, since versions of torch differ on which they write.
func scalar(d *jx.Decoder, to *[]byte) (err error) {
	switch d.Next() {
	case jx.String:
		*to, err = d.StrAppend((*to)[:0])
	case jx.Number:
		*to, err = d.RawAppend((*to)[:0])
		*to = bytes.TrimSpace(*to)
	default:
		err = d.Skip()
	}
	return err
}

// micros reads microseconds. Nanoseconds since 1970 have more digits than a float, so the fraction is taken apart.
func micros(text []byte) (time.Duration, bool) {
	v, err := strconv.ParseFloat(string(text), 64)
	whole, fraction := math.Modf(v)
	return time.Duration(whole)*time.Microsecond + time.Duration(math.Round(fraction*1000)),
		err == nil && math.Abs(v) < 4e15
}

// longestEvent is far beyond any real one, and keeps sums from overflowing.
const longestEvent = 24 * time.Hour

func (t *trace) keep(e *event) error {
	var isSpan, isLaunch bool
	switch string(e.cat) {
	case "python_function":
		isSpan = bytes.HasPrefix(e.name, []byte(modulePrefix))
		if !isSpan {
			return nil
		}
	case "user_annotation":
		isSpan = mayBeOurs(e.name)
		if !isSpan {
			return nil
		}
	case "cuda_runtime", "cuda_driver", "xpu_runtime", "Runtime":
		isLaunch = true
	case "kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset":
	default:
		return nil
	}
	if string(e.ph) != "X" {
		return nil
	}
	start, startOK := micros(e.ts)
	took, tookOK := micros(e.dur)
	if !startOK || !isLaunch && (!tookOK || took < 0 || took > longestEvent) {
		return errors.New("the event " + strconv.Quote(human.Cut(string(e.name), 60)) + " has an impossible ts or dur")
	}
	correlation, err := strconv.ParseInt(string(bytes.TrimSuffix(e.correlation, []byte(".0"))), 10, 64)
	if err != nil {
		correlation = none
	}
	e.pid = append(append(e.pid, 0), e.tid...) // the thread's name
	switch {
	case isSpan:
		t.spans = append(t.spans, span{start, start + took, t.intern(e.name), t.intern(e.pid)})
	case !isLaunch:
		t.work = append(t.work, work{start, took, correlation, t.intern(e.name)})
	case correlation != none:
		t.launches = append(t.launches, launch{
			start, correlation, t.intern(e.pid), none, bytes.Contains(e.name, []byte("GraphLaunch")),
		})
	}
	if len(t.spans)+len(t.launches)+len(t.work) > t.events {
		return tooLarge("it has over %s modules, launches and kernels", human.Count(t.events))
	}
	return t.spend(0)
}

// spend takes from the bytes that names may take.
func (t *trace) spend(bytes int) error {
	t.nameBytes -= bytes
	if t.nameBytes < 0 {
		return tooLarge("it has too many different names")
	}
	return nil
}

func (t *trace) intern(name []byte) int32 {
	id, ok := t.ids[string(name)]
	if !ok {
		const bookkeeping = 128
		id = int32(len(t.names))
		t.names = append(t.names, string(name))
		t.nameBytes = t.nameBytes - len(name) - bookkeeping
		t.ids[t.names[id]] = id
	}
	return id
}

func (t *trace) process(thread int32) string {
	pid, _, _ := strings.Cut(t.names[thread], "\x00")
	return pid
}
