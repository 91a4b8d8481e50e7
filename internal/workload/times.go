package workload

import (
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
		"due", "timestamp", "arrivedat", "arrivaltime", "arrivaltimestamp", "arrival", "starttime", "starttimestamp", "startedat",
		"requesttimestamp", "requestedat", "requestcreatedat", "sentat", "senttime", "sendtime", "receivedat", "ts", "datetime", "time",
		"createdat", "created", "eventtime", "requesttime", "start", "timeoffset", "offset", "date",
	} {
		for _, u := range timeUnits {
			for _, name := range u.names {
				keys[stem+name] = timeKey{len(keys), u.unit}
			}
		}
		for _, suffix := range []string{"", "utc", "unix", "epoch"} {
			keys[stem+suffix] = timeKey{len(keys), 0}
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

// timeOf takes the row's time, which a log may keep in an object beside the request. A reply's own time is no arrival.
func (l layout) timeOf(row rows.Row) (rows.Field, error) {
	f := timeField(row)
	if column := l.Map[timeRole]; column != "" && (f == nil || f.Key != mappedTime) {
		return rows.Field{}, fmt.Errorf("the row has no time in %q (its fields: %s); fill it in, or correct --map", column, row.Names())
	}
	if f != nil {
		f.Used = true
		return *f, nil
	}
	for i, outer := range row {
		if object, ok := outer.Object(); ok && !isReply(outer.Key) && !hasWord(outer.Key, secretWords) && timeField(object) != nil {
			row[i].Used = true
			return *timeField(object), nil
		}
	}
	return rows.Field{}, fmt.Errorf("the row has no timestamp (its fields: %s); %s; a file without times goes after --dataset", row.Names(), l.advice())
}

var lastWord = regexp.MustCompile(`(\p{Lu}?\p{Ll}+|\p{Lu}+)\PL*$`)

// unitInName reads names such as arrival_ms, sentAtMs and "Time (s)". plural is set for one like Timestamps, whose s may be no unit.
func unitInName(name string) (unit time.Duration, plural bool) {
	if word := lastWord.FindStringSubmatch(name); word != nil && unitNamed(strings.ToLower(word[1])) > 0 {
		return unitNamed(strings.ToLower(word[1])), false
	}
	key := rows.Key(name)
	known := timeKeys()[key]
	_, hasSingular := timeKeys()[strings.TrimSuffix(key, "s")]
	return known.unit, known.unit == time.Second && hasSingular && strings.HasSuffix(key, "s") && !strings.HasSuffix(key, "secs") && !strings.HasSuffix(key, "seconds")
}

// How far a unit can be trusted.
const (
	unitSure     = iota
	unitOfLayout // the layout's own, which a file that imitates it may not keep to
	unitAssumed
)

// chooseUnit decides from a trace's first row what its numbers count.
func (r *traceReader) chooseUnit(f rows.Field, row rows.Row) (unit time.Duration, trust int, err error) {
	whole, _, isNumber := f.Number()
	named, plural := unitInName(f.Name)
	epoch := rows.EpochUnit(whole)
	isTimestamp := f.Key == "timestamp" || f.Key == "timestamputc"
	switch {
	case !isNumber:
		return 0, unitSure, nil
	case r.TimeUnit > 0 && f.Key != "duems":
		return r.TimeUnit, unitSure, nil
	case named > 0 && !plural && whole > math.MaxInt64/int64(named) && epoch > 0: // the name cannot be right
		return epoch, unitAssumed, nil
	case named > 0 && !plural:
		return named, unitSure, nil
	case epoch > 0:
		return epoch, unitSure, nil
	case f.Key == "timestamps":
		return time.Second, unitAssumed, nil
	case isTimestamp && isBailian(row),
		isTimestamp && hasKey(row, "requesttokens") && hasKey(row, "responsetokens"), // BurstGPT
		f.Key == "arrivedat" && hasKey(row, "numprefilltokens"):                      // Vidur
		return time.Second, unitSure, nil
	case !isTimestamp || row.Has("contexttokens"): // Azure writes dates, so a number there could be anything
	case row.Has("hashids"), r.reader.last.listedIn == "requests": // Mooncake, AIBrix
		return time.Millisecond, unitOfLayout, nil
	case r.unusual:
	case row.Has(commonLengthKeys...) && (row.Has(commonOutputKeys...) || !row.Has(outputKeys...)), row.Has(commonTextKeys...): // as AIPerf counts
		return time.Millisecond, unitAssumed, nil
	}
	return 0, 0, fmt.Errorf("%s %q is a number of unknown unit; give it with --time-unit s, ms, us or ns", f.Name, human.Cut(f.String(), 40))
}

// checkUnit refuses, or warns of, a unit that may be wrong. n rows were read.
func (r *traceReader) checkUnit(n int) error {
	const implausible = 100 // requests a second
	rate := float64(n-1) / r.last.Seconds()
	unit := nameOfUnit(r.clock.Unit)
	guessedMs := r.trust != unitSure && r.clock.Unit == time.Millisecond
	switch {
	case guessedMs && r.fractions && rate > implausible:
		return fmt.Errorf("%s: its timestamps could be seconds, since as milliseconds they make %.0f requests a second; "+
			"give --time-unit s or --time-unit ms, or name the column timestamp_s or timestamp_ms", r.Path, rate)
	case r.last == 0:
	case r.trust == unitAssumed, r.trust == unitOfLayout && (rate > implausible || r.fractions):
		other := "seconds"
		if r.clock.Unit == time.Second {
			other = "milliseconds"
		}
		r.found.notice(results.WarningTimeUnitAssumed, "The times in %s were read as %s, which makes %s requests a second, but they may be %s. "+
			"Say which with --time-unit s or --time-unit ms, or name the column timestamp_s or timestamp_ms.", r.found.name, unit, human.Number(rate), other)
	}
	if r.comma != "" && r.clock.Unit >= time.Second {
		r.found.notice(results.WarningTimeUnitAssumed, "The comma in a time of %s, %s, was taken to mark thousands. "+
			"If it marks a fraction, write a point in its place.", r.found.name, r.comma)
	}
	return nil
}
