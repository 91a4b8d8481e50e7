package measured

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file reads a table with a row for each level. The load's columns are named after our flags, and the rest after
// our JSON keys. Those of vLLM's and SGLang's results will do too.

// The keys of the load's columns: that of the flag, of our own CSV files, and of the other tools.
var (
	promptColumn    = []string{"prompttokens", "lengthspromptmean", "inputlen", "randominputlen"}
	outputColumn    = []string{"outputtokens", "lengthsoutputmean", "outputlen", "randomoutputlen"}
	usersColumn     = []string{"concurrency", "loadconcurrency", "maxconcurrency"}
	rateColumn      = []string{"rate", "loadrate", "requestrate"}
	arrivalsColumn  = []string{"arrivals", "loadarrivals"}
	durationColumn  = []string{"duration", "durations"}
	succeededColumn = []string{"requestsok", "completed", "numprompts"}

	loadColumns = slices.Concat(promptColumn, outputColumn, usersColumn, rateColumn, arrivalsColumn, durationColumn,
		succeededColumn, []string{"requests"})
)

// figureColumns maps a column's key to its figure. toolColumns has only those of vLLM and SGLang.
var figureColumns, toolColumns = func() (all, theirs map[string]results.Figure) {
	theirs = map[string]results.Figure{
		rows.Key(string(vllm.requestRate)): results.RequestRate,
		rows.Key(string(vllm.tokenRate)):   results.TokenRate,
	}
	for _, figure := range results.Latencies {
		for _, t := range []*tool{&vllm, &sglang} {
			name := string(t.figure(figure).keys)
			theirs[rows.Key(name)], theirs[rows.Key(strings.Replace(name, t.median, "p50", 1))] = figure, figure
		}
	}
	all = maps.Clone(theirs)
	for _, figure := range append([]results.Figure{results.RequestRate, results.TokenRate}, results.Latencies...) {
		all[rows.Key(string(figure))] = figure
	}
	return all, theirs
}()

// mostLevels is the limit of a table.
const mostLevels = 2000

const tableForm = "a table of levels needs the columns prompt-tokens, output-tokens, concurrency or rate, " +
	"and some figures such as ttft_ms.p50 and itl_ms.p50"

func isColumn(key string) bool { return figureColumns[key] != "" || slices.Contains(loadColumns, key) }

// ReadTable gives a level for each row, and a warning if some columns are not used.
// If it knows none of them, the error is [ErrUnknown].
func ReadTable(ctx context.Context, path, encoding string) (*Source, error) {
	unknown := func(names string) error {
		return fmt.Errorf("%s %w (it has %s); %s", path, ErrUnknown, human.Cut(names, 200), tableForm)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("the folder %s %w; name the files in it", path, ErrUnknown)
	}
	reader, err := rows.Open(ctx, path, rows.Options{Known: isColumn, Encoding: encoding})
	if header, ok := errors.AsType[*rows.UnknownHeader](err); ok {
		return nil, unknown(strings.Join(header.Names, ", "))
	} else if err != nil {
		return nil, err
	}
	defer reader.Close()
	s, unused := &Source{Path: disk.Name(path)}, map[string]bool{}
	var points pointsInDoubt
	for {
		row, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil:
			return nil, err
		case s.Levels == nil && !slices.ContainsFunc(row, func(f rows.Field) bool { return isColumn(f.Key) }):
			return nil, unknown(row.Names())
		case len(s.Levels) == mostLevels:
			return nil, fmt.Errorf("%s is over the limit of %d levels; keep one row for each load", path, mostLevels)
		}
		level, err := readLevel(row)
		if errors.Is(err, errAllFailed) {
			s.Lost += level.Failed
			s.warn(results.WarningLevelSkipped,
				"Left out %s: %v. Measure it again.",
				human.Names(fmt.Sprintf("%s:%d", path, reader.Place().Line)), err)
			continue
		}
		if err := cmp.Or(reader.Wrap(err), points.check(row, reader.Place())); err != nil {
			return nil, err
		}
		s.Levels = append(s.Levels, level)
		isOurs := row.Has("methodurl") // ours have many more figures than a fit needs
		for _, f := range row {
			if settingOf[f.Key] == "" && !f.Used && !f.Blank() && !isOurs {
				unused[f.Name] = true
			}
			if err := s.Server.Note(fmt.Sprintf("%s:%d", path, reader.Place().Line), f.Key, f.String()); err != nil {
				return nil, err
			}
		}
	}
	if s.Levels == nil {
		return nil, fmt.Errorf("%s has no levels; %s", path, tableForm)
	}
	if len(unused) > 0 {
		names := human.Names(slices.Sorted(maps.Keys(unused))...)
		s.warn(results.WarningUnusedFields,
			"Columns were not used: %s. They are in %s. Rename any that matter.", names, path)
	}
	return s, nil
}

// pointsInDoubt finds a figure such as 1.200 in a table that writes its fractions with commas.
type pointsInDoubt struct {
	first     error
	hasCommas bool
}

func (p *pointsInDoubt) check(row rows.Row, place rows.Place) error {
	for _, f := range row {
		p.hasCommas = p.hasCommas || f.HasDecimalComma()
		if figureColumns[f.Key] == "" || !strings.Contains(f.String(), ".") {
			continue
		}
		if _, err := f.Count(); errors.Is(err, rows.ErrThousandsOrFraction) {
			p.first = cmp.Or(p.first, place.Wrap(err))
		}
	}
	if !p.hasCommas {
		return nil
	}
	return p.first
}

var errAllFailed = errors.New("all its requests failed")

func readLevel(row rows.Row) (l Level, err error) {
	if f, ok := row.Take("methodpredicted"); ok && strings.EqualFold(f.String(), "true") {
		return l, errors.New("this row is a prediction, and a model is fitted only to measurements; remove it")
	}
	if slices.ContainsFunc(row, func(f rows.Field) bool { return toolColumns[f.Key] != "" }) {
		l.StartTogether, l.ClockStartsAtSend = vllm.startTogether, vllm.clockStartsAtSend
	}
	for i := range row {
		if isMissing(row[i]) {
			row[i].Value = rows.Value{}
		}
	}
	var promptErr, outputErr error
	l.Prompt, promptErr = readLength(row, promptColumn, "tokensprompt", "totalinputtokens")
	l.Output, outputErr = readLength(row, outputColumn, "tokensoutput", "totaloutputtokens")
	if err := cmp.Or(promptErr, outputErr, l.readLimit(row), l.readArrivals(row), l.readLoad(row)); err != nil {
		return l, err
	}
	l.Figures = results.Figures{}
	latencies := 0
	for i := range row {
		f, key := &row[i], figureColumns[row[i].Key]
		if f.Used = f.Used || key != ""; key == "" || f.Blank() {
			continue
		}
		value, ok := f.Float()
		if !ok || value <= 0 || value > mostFigure {
			return l, fmt.Errorf("%s %q is not a positive number; correct it, or leave the cell empty",
				f.Name, f.String())
		}
		if l.Figures[key] = value; !key.IsThroughput() {
			latencies++
		}
	}
	if latencies == 0 && l.Failed > 0 && l.Limit.Requests <= 1 {
		return l, errAllFailed
	}
	if len(l.Figures) == 0 || latencies == 0 && l.Load.Mode == results.Open {
		return l, fmt.Errorf("the row has no latency (its columns: %s); %s", row.Names(), tableForm)
	}
	return l, nil
}

// isMissing reports whether a cell says that it has no value.
func isMissing(f rows.Field) bool {
	return slices.Contains([]string{"-", "n/a", "na", "nan", "null", "none"}, lowerText(f))
}

func lowerText(f rows.Field) string { return strings.ToLower(strings.TrimSpace(f.String())) }

// readLength takes a length as a flag does, a mean, or the total of the successful requests.
func readLength(row rows.Row, names []string, totals ...string) (workload.Length, error) {
	const mostTokens = 1e7
	f, ok := row.Take(names...)
	// What the other tools were asked for may be the top of a range, or more than the server made.
	isAsked := strings.HasSuffix(f.Key, "len")
	if !ok || isAsked && row.Has(totals...) {
		sum, hasSum := row.Take(totals...)
		count, _ := row.Get(succeededColumn...)
		tokens, _ := sum.Float()
		requests, _ := count.Float()
		if !hasSum || requests < 1 || tokens < 1 || tokens/requests > mostTokens {
			return workload.Length{}, fmt.Errorf("the row has no lengths (its columns: %s); %s",
				row.Names(), tableForm)
		}
		return workload.Fixed(int(math.Ceil(tokens/requests - 0.5))), nil
	}
	if mean, ok := f.Float(); ok && mean >= 1 && mean <= mostTokens {
		// A mean may have a fraction, but 1.200 is more likely a count with its thousands marked.
		if _, err := f.Count(); errors.Is(err, rows.ErrThousandsOrFraction) && !strings.HasSuffix(f.Key, "mean") {
			return workload.Length{}, err
		}
		return workload.Fixed(int(math.Round(mean))), nil
	}
	length, err := workload.ParseLength(strings.TrimSpace(f.String()))
	if err != nil {
		return length, fmt.Errorf("%s: %w", f.Name, err)
	}
	return length, nil
}

func (l *Level) readArrivals(row rows.Row) (err error) {
	l.Arrivals = arrivalsOf(1)
	if f, ok := row.Take(string(vllm.shape)); ok {
		shape, isNumber := f.Float()
		if isInfinite(f) {
			shape = math.Inf(1)
		} else if !isNumber || shape <= 0 {
			return fmt.Errorf("%s %q is not a positive number; correct it, or leave the cell empty", f.Name, f.String())
		}
		l.Arrivals = arrivalsOf(shape)
	}
	if f, ok := row.Take(arrivalsColumn...); ok {
		if l.Arrivals, err = scenario.ParseArrivals(strings.TrimSpace(f.String())); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return nil
}

func isInfinite(f rows.Field) bool {
	return slices.Contains([]string{"inf", "infinity", "∞"}, lowerText(f))
}

// readLoad needs the level's limit and arrivals.
func (l *Level) readLoad(row rows.Row) error {
	row.Take("loadmode")
	l.Load.Mode = results.Closed
	names := usersColumn
	if slices.ContainsFunc(row, func(f rows.Field) bool { return f.Key == "maxconcurrency" }) {
		names = []string{"maxconcurrency"} // beside it, SGLang's "concurrency" is the mean that it measured
	}
	if f, ok := row.Take(names...); ok {
		users, err := f.Count()
		if err != nil || users < 1 || users > mostUsers {
			return fmt.Errorf("%s %q is not a number of users from 1 to %d; correct it, or leave the cell empty",
				f.Name, f.String(), mostUsers)
		}
		l.Load.Concurrency = &users
	}
	switch f, ok := row.Take(rateColumn...); {
	case ok && isInfinite(f):
		l.StartTogether = true
		if sent := l.Limit.Requests + l.Failed; l.Load.Concurrency == nil && sent > 0 && sent <= mostUsers {
			l.Load.Concurrency = &sent
		}
	case ok:
		text := strings.TrimSpace(f.String())
		if value, isNumber := f.Float(); isNumber {
			text = fmt.Sprint(value)
		}
		rate, err := scenario.Rate(text)
		if err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
		l.Load.Mode, l.Load.Rate, l.Load.Arrivals = results.Open, &rate, l.Arrivals.String()
	}
	if l.Load.Rate == nil && l.Load.Concurrency == nil {
		return fmt.Errorf("the row has no load; give it a concurrency or a finite rate (its columns: %s)", row.Names())
	}
	return nil
}

func (l *Level) readLimit(row rows.Row) (err error) {
	count := func(names ...string) (n int) {
		if f, ok := row.Take(names...); ok && err == nil {
			n, err = f.Count()
		}
		return n
	}
	l.Limit.Requests, l.Failed = count(succeededColumn...), count("requestsfailed", "failed")
	if sent := count("numprompts", "requests"); sent > 0 && row.Has("completed") {
		l.Failed = max(l.Failed, sent-l.Limit.Requests)
	} else if sent > 0 {
		l.Limit.Requests = max(1, sent-l.Failed)
	}
	f, ok := row.Take(durationColumn...)
	// A duration that a tool measured includes the wait for the last reply.
	wasMeasured := f.Key == "durations" || l.ClockStartsAtSend
	if err != nil || !ok || wasMeasured && l.Limit.Requests > 0 {
		return err
	}
	if seconds, isNumber := f.Float(); isNumber && seconds > 0 && seconds < 1e7 {
		l.Limit.Duration = time.Duration(seconds * float64(time.Second))
	} else if l.Limit.Duration, err = scenario.Duration(strings.ToLower(f.String())); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}
