package formats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// MappedTime is the key of the column that the user named as the time.
const MappedTime = "-time"

var (
	roundKeys   = []string{"roundidx", "roundindex"}
	arrivalKeys = []string{MappedTime, "arrivaltime", "arrivaltimems"}
)

// traceLab reads a row for each round, which keeps a prefix of its session so far and appends to it.
type traceLab struct {
	*Input
	linker *session.Linker
	rounds session.Recent[string, round]
	begun  int
}

// round is what the next one of its session needs.
type round struct {
	session, number int
	// wait is the pause after it. A log has the time of its end instead.
	wait, end time.Duration
}

func openTraceLab(in *Input) Reader {
	return &traceLab{Input: in, linker: session.NewLinker(), rounds: session.Recent[string, round]{Limit: 1 << 15}}
}

func (r *traceLab) Next() ([]Step, error) {
	row, err := r.Reader.Next()
	if err != nil {
		return nil, err
	}
	f := fields{Row: r.Mapped(row)}
	added, output := []string{"inputlength", "inputlen", "newlyappendtokens"}, []string{"outputtokens", "outputlen"}
	f.need("input_len", append(added, "inputtokenstotal")...)
	f.need("output_len", output...)
	c := session.Call{Cached: f.tokens("prefixlen", "prefixtokens"), Output: max(1, f.tokens(output...))}
	c.Prompt = max(1, cmp.Or(f.tokens("inputtokenstotal"), c.Cached+f.tokens(added...)))
	c.Start, _ = f.duration(cmp.Or(r.TimeUnit, time.Millisecond), arrivalKeys...)

	name := f.text("sessionid", "id")
	if slices.Contains([]string{"total", "totals", "grandtotal", "sum"}, rows.Key(name)) {
		f.fail(errors.New("the row is the total of those above it; remove it"))
	}
	before := r.rounds.Get(name)
	this := round{session: before.session, number: f.count(roundKeys...)}
	this.wait, _ = f.duration(time.Millisecond, "toolwaitafterms")
	start, end := f.events()
	this.end, c.End = end, c.Start+end-start
	if start > 0 && before.end > 0 {
		before.wait = max(0, start-before.end)
	}
	// In a log, a session that is taken up again may count its rounds anew.
	if before.session == 0 || name == "" || start > 0 && this.number == 0 {
		r.begun++
		this.session = r.begun
	} else if this.number <= before.number && f.Has(roundKeys...) {
		f.fail(fmt.Errorf("round %d comes after round %d of its session; sort the file by arrival, session and round",
			this.number, before.number))
	}
	if f.err != nil {
		return nil, r.Wrap(f.err)
	}
	r.rounds.Put(name, this)
	c.Session = strconv.Itoa(this.session)
	r.Unused(f.Row)
	return []Step{{r.linker.Append(c, before.wait), r.Place()}}, nil
}

// events gives a round's start, which is its last input before any output, and its end. Both are 0 if unknown.
func (f *fields) events() (start, end time.Duration) {
	list, _ := f.Take("timingevents")
	items, _ := list.List()
	for _, item := range items {
		var event fields
		event.Row, _ = item.Object()
		at := event.instant("timestamp")
		f.fail(event.err)
		if !slices.Contains([]string{"usermessage", "toolresult"}, rows.Key(event.text("eventtype"))) {
			start, end = cmp.Or(start, at), max(end, at)
		} else if end == 0 {
			start = max(start, at)
		}
	}
	return start, max(start, end)
}
