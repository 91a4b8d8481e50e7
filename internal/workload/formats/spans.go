package formats

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

var (
	// spanLists are the levels of OTLP. A file of inference-perf's has only the last.
	spanLists = []string{"resourcespans", "scopespans", "instrumentationlibraryspans", "spans"}
	startKeys = []string{"starttimeunixnano", "starttime"}
)

func isSpan(row rows.Row) bool {
	return row.Has(startKeys...) && row.Has("spanid", "context") && row.Has("attributes", "kind")
}

// spans reads OTLP's JSON, what the SDK prints, and inference-perf's files.
type spans struct {
	*Input
	linker *session.Linker
	// ahead are rows that were read as part of another, as in Parquet.
	ahead []rows.Row
	depth int
	// document counts those of inference-perf, each of which is a session. inDocument says that the row is in one.
	document   int
	inDocument bool
	err        error
}

type span struct {
	session.Call
	id, parent string
	place      rows.Place
}

func openSpans(in *Input) Reader { return &spans{Input: in, linker: session.NewLinker()} }

// Next sorts some megabytes at a time, since an exporter groups spans by their source.
func (r *spans) Next() (steps []Step, _ error) {
	const batch = 8 << 20
	if r.err != nil {
		return nil, r.err
	}
	var calls []span
	for began := r.Size(); r.err == nil && r.Size()-began < batch; {
		var row rows.Row
		if row, r.err = r.nextSpan(); r.err != nil {
			break
		}
		s, isCall, err := r.read(row)
		if r.err = r.Wrap(err); isCall && err == nil {
			calls = append(calls, s)
		}
	}
	slices.SortStableFunc(calls, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	byID := map[string]*span{}
	for i, s := range calls {
		byID[s.Trace+s.id] = &calls[i]
	}
	for _, s := range calls {
		// A framework, a client and a server may each report the same call.
		outer := byID[s.Trace+s.parent]
		if s.parent == "" || outer == nil || s.Start < outer.Start || s.End > outer.End {
			steps = append(steps, Step{r.linker.Add(s.Call), s.place})
		}
	}
	return steps, nil
}

// nextSpan passes over the objects that hold spans.
func (r *spans) nextSpan() (row rows.Row, err error) {
	for {
		isTop := r.depth == 0 && len(r.ahead) == 0
		if len(r.ahead) > 0 {
			row, r.ahead = r.ahead[0], r.ahead[1:]
		} else if row, err = r.Reader.Next(); err != nil {
			return nil, err
		}
		list, holdsSpans := row.Get(spanLists...)
		if isTop {
			r.document, r.inDocument = r.document+1, list.Key == "spans"
		}
		if r.Opens {
			r.depth++
		}
		if r.Closes {
			r.depth--
		} else if !holdsSpans && row.Has(startKeys...) {
			return row, nil
		} else if !holdsSpans && row.Has("spanid", "context") {
			return nil, r.Wrap(errors.New("the span has no start time; add it, or remove the span"))
		}
		items, _ := list.List()
		inner := make([]rows.Row, len(items), len(items)+len(r.ahead))
		for i, item := range items {
			inner[i], _ = item.Object()
		}
		r.ahead = append(inner, r.ahead...)
	}
}

func (r *spans) read(row rows.Row) (s span, isCall bool, err error) {
	f, attributes := fields{Row: row}, fields{Row: r.Mapped(attributesOf(row))}
	if !isModelCall(f.text("name"), &attributes) {
		return s, false, nil
	}
	context, _ := row.Get("context")
	ids, _ := context.Object()
	f.Row = append(f.Row, ids...)
	s.id, s.parent, s.Trace = f.text("spanid"), f.text("parentspanid", "parentid"), f.text("traceid")
	s.Start, s.place = f.instant(startKeys...), r.Place()
	s.End = max(s.Start, f.instant("endtimeunixnano", "endtime"))
	hasLengths := readCall(&s.Call, &attributes)
	if r.inDocument {
		s.Session = strconv.Itoa(r.document) + " " + s.Session
	}
	r.Unused(attributes.Row)
	if err := cmp.Or(f.err, attributes.err); err != nil {
		return s, false, err
	}
	if hasFailed(row) || !hasLengths {
		r.Failed++
		return s, false, nil
	}
	return s, true, nil
}

func hasFailed(span rows.Row) bool {
	status, _ := span.Get("status")
	members, _ := status.Object()
	code, _ := members.Get("code", "statuscode")
	return slices.Contains([]string{"2", "error", "statuscodeerror"}, rows.Key(code.String()))
}

// firstStart is the time of the first span in a file, or 0.
func firstStart(in *Input) time.Duration {
	row, _ := (&spans{Input: in}).nextSpan() // an error comes again when the file is read
	return (&fields{Row: row}).instant(startKeys...)
}
