package stretch

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Bound is one end of a stretch, as a user gives it: a time since the load began, or a clock time.
type Bound struct {
	text string
	// offset counts back from the end if it is negative.
	offset time.Duration
	// If it is a clock time, layout reads clock.
	layout, clock string
	hasDate       bool
}

var (
	leadingDays = regexp.MustCompile(`^(\d{1,4})d`)
	// namedZone matches UTC and UTC+01:00, as we print them. Other names, such as CST, stand for several zones.
	namedZone = regexp.MustCompile(` *(?:UTC|GMT)? *([-+]\d\d(?::?\d\d)?)$| *(?:UTC|GMT)$`)
)

// ParseBound reads 2h10m, 1d2h, -10m, 02:14, 2:14pm or 2027-01-31 02:14:07.
// A clock time may end with a zone, as in 02:14+01:00 or 01:14 UTC.
func ParseBound(text string) (*Bound, error) {
	b := &Bound{text: strings.TrimSpace(text)}
	if b.parseOffset() || b.parseClock() {
		return b, nil
	}
	return nil, fmt.Errorf("%q is neither a time since the start nor a clock time; "+
		`try 2h10m, 02:14, "2027-01-31 02:14:07+01:00", or -10m before the end`, text)
}

func (b *Bound) parseOffset() bool {
	text := strings.NewReplacer(" ", "", "min", "m").Replace(b.text)
	text = leadingDays.ReplaceAllStringFunc(text, func(days string) string {
		n, _ := strconv.Atoi(strings.TrimSuffix(days, "d"))
		return strconv.Itoa(24*n) + "h"
	})
	var err error
	b.offset, err = time.ParseDuration(text)
	return err == nil
}

func (b *Bound) parseClock() bool {
	b.clock = strings.ToUpper(b.text)
	if _, err := time.Parse(time.DateOnly, b.clock); err == nil {
		b.layout, b.hasDate = time.DateOnly, true
		return true
	}
	if zone := namedZone.FindStringSubmatch(b.clock); zone != nil {
		b.clock = strings.TrimSuffix(b.clock, zone[0]) + cmp.Or(zone[1], "Z")
	}
	for _, date := range []string{"", "2006-01-02 ", "2006-01-02T"} {
		for _, clock := range []string{"15:04", "15:04:05", "3PM", "3:04PM", "3:04:05PM", "3:04 PM", "3:04:05 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
				if _, err := time.Parse(date+clock+zone, b.clock); err == nil {
					b.layout, b.hasDate = date+clock+zone, date != ""
					return true
				}
			}
		}
	}
	return false
}

func (b *Bound) isTimeOfDay() bool { return b != nil && b.layout != "" && !b.hasDate }

const (
	day = stats.Time(24 * time.Hour)
	// farAway bounds an instant, so that sums cannot overflow.
	farAway = 100 * 365 * day
	// longestBetweenTimesOfDay lets a stretch span a night, while two times in the wrong order are refused.
	longestBetweenTimesOfDay = day * 3 / 4
)

// candidates are the instants of a run that the bound may mean, in order.
// A time of day has one for each day, from the day before the load to the day after.
func (b *Bound) candidates(m *results.Method, load results.Stretch) (instants []stats.Time) {
	if b.offset < 0 {
		return []stats.Time{load.To + max(stats.Time(b.offset), -farAway)}
	} else if b.layout == "" {
		return []stats.Time{load.From + min(stats.Time(b.offset), farAway)}
	}
	t, _ := time.ParseInLocation(b.layout, b.clock, m.Zone())
	if b.hasDate {
		return []stats.Time{min(max(stats.Time(t.Sub(m.StartedAt)), -farAway), farAway)}
	}
	year, month, date := m.Clock(load.From).In(t.Location()).Date()
	t = time.Date(year, month, date, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), t.Location())
	for at := stats.Time(t.Sub(m.StartedAt)) - day; at < load.To+day; at += day {
		instants = append(instants, at)
	}
	return instants
}

// resolve finds the part of the load between two bounds, of which one may be nil.
func resolve(m *results.Method, load results.Stretch, from, to *Bound) (results.Stretch, error) {
	starts, ends := []stats.Time{load.From}, []stats.Time{load.To}
	if from != nil {
		starts = from.candidates(m, load)
	}
	if to != nil {
		ends = to.candidates(m, load)
	}
	// The progress lines give the start's own second, and people round that down to its minute.
	inLoad := func(t stats.Time) bool { return t > load.From-stats.Time(time.Minute) && t <= load.To }
	var found []results.Stretch
	for _, start := range starts {
		for _, end := range ends {
			switch {
			case max(start, load.From) >= min(end, load.To):
			case from.isTimeOfDay() && to.isTimeOfDay() && end-start > longestBetweenTimesOfDay:
			case from.isTimeOfDay() && !to.isTimeOfDay() && !inLoad(start):
			case to.isTimeOfDay() && !from.isTimeOfDay() && (!inLoad(end) || from != nil && end-start > day):
			default:
				found = append(found, results.Stretch{From: max(start, load.From), To: min(end, load.To)})
			}
		}
	}
	clock := func(t stats.Time) string { return m.Clock(t).Format(time.DateTime) }
	switch len(found) {
	case 1:
		return found[0], nil
	case 0:
		return load, fmt.Errorf("that is no part of the load, which ran for %s, from %s to %s %s; "+
			"give --from before --to, and within that",
			human.Duration(time.Duration(load.To-load.From).Round(time.Second)),
			clock(load.From), clock(load.To), m.Zone())
	}
	return load, fmt.Errorf("that time of day came more than once in the run; add its date, as in %q",
		clock(found[0].From))
}
