package workload

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file finds a trace's column of times, and the unit of its numbers.

// timeUnits has each unit's spellings. The first is used in messages.
var timeUnits = []struct {
	unit  time.Duration
	names []string
}{
	{time.Millisecond, []string{"milliseconds", "ms", "millisecond", "millis", "msec", "msecs"}},
	{time.Second, []string{"seconds", "s", "second", "sec", "secs"}},
	{time.Microsecond, []string{"microseconds", "us", "µs", "μs", "microsecond", "micros", "usec"}},
	{time.Nanosecond, []string{"nanoseconds", "ns", "nanosecond", "nanos", "nano", "nsec"}},
	{time.Minute, []string{"minutes", "min", "minute", "mins"}},
}

func unitNamed(word string) time.Duration {
	for _, u := range timeUnits {
		if slices.Contains(u.names, word) {
			return u.unit
		}
	}
	return 0
}

func nameOfUnit(unit time.Duration) string {
	for _, u := range timeUnits {
		if u.unit == unit {
			return u.names[0]
		}
	}
	return unit.String()
}

// timeKey describes a name for a column of times. Of several in a row, the lowest rank counts.
type timeKey struct {
	rank int
	unit time.Duration // if the name gives one
}

var timeKeys = sync.OnceValue(func() map[string]timeKey {
	keys := map[string]timeKey{mappedTime: {}}
	for _, stem := range []string{
		"due", "timestamp", "arrivedat", "arrivaltime", "arrivaltimestamp", "arrival", "starttime", "starttimestamp",
		"startedat", "requesttimestamp", "requestedat", "requestcreatedat", "sentat", "senttime", "sendtime",
		"receivedat", "ts", "datetime", "time", "createdat", "created", "eventtime", "requesttime", "start",
		"timeoffset", "offset", "date",
	} {
		for _, u := range timeUnits {
			for _, name := range u.names {
				keys[stem+name] = timeKey{len(keys), u.unit}
			}
		}
		// A last s may be a plural's. Only as a word of its own is it a unit.
		keys[stem+"s"] = timeKey{rank: keys[stem+"s"].rank}
		for _, suffix := range []string{"", "utc", "unix", "epoch"} {
			keys[stem+suffix] = timeKey{rank: len(keys)}
		}
	}
	return keys
})

func timeField(row rows.Row) (best *rows.Field) {
	keys, rank := timeKeys(), math.MaxInt
	for i := range row {
		if key, ok := keys[row[i].Key]; ok && key.rank < rank && !row[i].Blank() {
			best, rank = &row[i], key.rank
		}
	}
	return best
}

func (p parser) timeOf(row rows.Row) (rows.Field, error) {
	f := timeField(row)
	column := p.Map[timeRole]
	if column != "" && (f == nil || f.Key != mappedTime) {
		return rows.Field{}, fmt.Errorf("the row has no time in %q (its fields: %s); fill it in, or correct --map",
			column, row.Names())
	} else if f == nil {
		return rows.Field{}, fmt.Errorf("the row has no timestamp (its fields: %s); %s; "+
			"a file without times goes after --dataset", row.Names(), p.advice())
	}
	f.Used = true
	return *f, nil
}

var lastWord = regexp.MustCompile(`(\p{Lu}?\p{Ll}+|\p{Lu}+)\PL*$`)

// unitInName reads names such as arrival_ms, sentAtMs and "Time (s)".
func unitInName(name string) time.Duration {
	var unit time.Duration
	if word := lastWord.FindStringSubmatch(name); word != nil {
		unit = unitNamed(strings.ToLower(word[1]))
	}
	return cmp.Or(unit, timeKeys()[rows.Key(name)].unit)
}

// chooseUnit decides from a trace's first row what its numbers count.
func (r *traceReader) chooseUnit(f rows.Field, row rows.Row) error {
	whole, _, isNumber := f.Number()
	if !isNumber {
		return nil
	}
	r.clock.Unit = cmp.Or(r.TimeUnit, unitInName(f.Name), rows.EpochUnit(whole))
	if f.Key == savedDue {
		r.clock.Unit = time.Millisecond
	}
	l := layoutOf(row)
	if r.clock.Unit == 0 && f.Key == l.time {
		r.clock.Unit, r.unitFrom = l.unit, l
	}
	for i := 0; r.clock.Unit == 0 && f.Key == "timestamp" && i < earlyRows; i++ {
		if next := r.reader.peek(i).row; next.Has("delay") && next.Has("sessionid") { // AIPerf's sessions
			r.clock.Unit = time.Millisecond
		}
	}
	if r.clock.Unit == 0 {
		return fmt.Errorf("%s %q is a number of unknown unit; give it with --time-unit s, ms, us or ns",
			f.Name, human.Cut(f.String(), 40))
	}
	return nil
}

// checkUnit refuses, or warns of, a unit that may be wrong. n rows were read.
func (r *traceReader) checkUnit(n int) error {
	// The published traces in milliseconds have a few requests a second. Seconds read so would have thousands.
	const implausibleRate = 100
	rate := float64(n-1) / r.last.Seconds()
	switch {
	case !r.unitFrom.imitated:
	case r.hasFractions && rate > implausibleRate:
		return fmt.Errorf("%s: its timestamps could be seconds, since as milliseconds they make %.0f requests "+
			"a second; give --time-unit s or --time-unit ms, or name the column timestamp_s or timestamp_ms",
			r.Path, rate)
	case r.last > 0 && (r.hasFractions || rate > implausibleRate):
		r.found.notice(results.WarningTimeUnitAssumed,
			"Times were read as ms, and may be seconds. Those in %s were read as %s's milliseconds, which makes %s "+
				"requests a second. A column named timestamp_s or timestamp_ms says which. Set --time-unit.",
			r.found.name, r.unitFrom.name, human.Number(rate))
	}
	if r.doubtfulComma != "" && r.clock.Unit >= time.Second {
		r.found.notice(results.WarningTimeUnitAssumed,
			"%q was read as thousands. The comma in that time of %s was taken to mark thousands. "+
				"Write a point for a fraction.", r.doubtfulComma, r.found.name)
	}
	return nil
}
