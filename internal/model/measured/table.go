package measured

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file reads a table with a row for each level. The load's columns are named after our flags, and the rest after our JSON keys.

// loadColumns lists each one's other names after it: those of our own CSV files.
var loadColumns = [][]string{
	{"prompttokens", "lengthspromptmean"}, {"outputtokens", "lengthsoutputmean"}, {"concurrency", "loadconcurrency"}, {"rate", "loadrate"},
	{"arrivals", "loadarrivals"}, {"duration", "durations"}, {"requests", "requestsok"},
}

// figureColumns maps a column's key to that of its figure.
var figureColumns = func() map[string]results.Figure {
	columns := map[string]results.Figure{}
	for _, figure := range append([]results.Figure{results.RequestRate, results.TokenRate}, results.Latencies...) {
		columns[rows.Key(string(figure))] = figure
	}
	return columns
}()

// mostLevels is the limit of a table.
const mostLevels = 2000

const tableForm = "a table of levels needs the columns prompt-tokens, output-tokens, concurrency or rate, and some figures such as ttft_ms.p50 and itl_ms.p50"

// ReadTable gives a level for each row, and a warning if some columns are not used.
func ReadTable(ctx context.Context, path, encoding string) (all []Level, warnings []results.Warning, err error) {
	known := func(key string) bool {
		return figureColumns[key] != "" || slices.ContainsFunc(loadColumns, func(names []string) bool { return slices.Contains(names, key) })
	}
	reader, err := rows.Open(ctx, path, rows.Options{Known: known, Encoding: encoding})
	if unknown, ok := errors.AsType[*rows.UnknownHeader](err); ok {
		return nil, nil, fmt.Errorf("%s has the columns %s; %s", path, strings.Join(unknown.Names, ", "), tableForm)
	} else if err != nil {
		return nil, nil, err
	}
	defer reader.Close()
	unused := map[string]bool{}
	for {
		row, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, err
		} else if len(all) == mostLevels {
			return nil, nil, fmt.Errorf("%s is over the limit of %d levels; keep one row for each load", path, mostLevels)
		}
		level, err := readLevel(row)
		if err != nil {
			return nil, nil, reader.Wrap(err)
		}
		if f, ok := row.Take("requestsfailed"); ok {
			if level.Failed, err = f.Count(); err != nil {
				return nil, nil, reader.Wrap(err)
			}
		}
		all = append(all, level)
		for _, f := range row {
			if isOurs := row.Has("methodurl"); !f.Used && !f.Blank() && !isOurs { // ours have many more figures than a fit needs
				unused[f.Name] = true
			}
		}
	}
	if all == nil {
		return nil, nil, fmt.Errorf("%s has no levels; %s", path, tableForm)
	}
	if len(unused) > 0 {
		message := fmt.Sprintf("These columns of %s were not used: %s.", path, strings.Join(slices.Sorted(maps.Keys(unused)), ", "))
		warnings = append(warnings, results.Warning{Code: results.WarningUnusedFields, Message: message})
	}
	return all, warnings, nil
}

func readLevel(row rows.Row) (l Level, err error) {
	if f, ok := row.Take("methodpredicted"); ok && strings.EqualFold(f.String(), "true") {
		return l, errors.New("this row is a prediction, and a model is fitted only to measurements; remove it")
	}
	l.Arrivals, _ = scenario.ParseArrivals("poisson")
	var promptErr, outputErr error
	l.Prompt, promptErr = readLength(row, loadColumns[0], "tokensprompt")
	l.Output, outputErr = readLength(row, loadColumns[1], "tokensoutput")
	if err := cmp.Or(promptErr, outputErr, l.readLoad(row), l.readLimit(row)); err != nil {
		return l, err
	}
	l.Figures = results.Figures{}
	latencies := 0
	for i := range row {
		f, key := &row[i], figureColumns[row[i].Key]
		text := strings.ToLower(strings.TrimSpace(f.String()))
		if f.Used = f.Used || key != ""; key == "" || f.Blank() || slices.Contains([]string{"-", "n/a", "na", "nan", "null"}, text) {
			continue
		}
		value, ok := f.Float()
		if !ok || value <= 0 || value > 1e9 {
			return l, fmt.Errorf("%s %q is not a positive number; correct it, or leave the cell empty", f.Name, f.String())
		}
		if l.Figures[key] = value; !key.IsThroughput() {
			latencies++
		}
	}
	if len(l.Figures) == 0 || latencies == 0 && l.Load.Mode == results.Open {
		return l, fmt.Errorf("the row has no latency (its columns: %s); %s", row.Names(), tableForm)
	}
	return l, nil
}

// readLength takes a length as a flag does, a mean, or the total of our own CSV files.
func readLength(row rows.Row, names []string, total string) (workload.Length, error) {
	f, ok := row.Take(names...)
	if !ok {
		sum, hasSum := row.Take(total)
		count, _ := row.Get("requestsok")
		tokens, _ := sum.Float()
		requests, _ := count.Float()
		if !hasSum || requests < 1 || tokens < 1 || tokens/requests > 1e7 {
			return workload.Length{}, fmt.Errorf("the row has no lengths (its columns: %s); %s", row.Names(), tableForm)
		}
		return workload.Fixed(int(math.Ceil(tokens/requests - 0.5))), nil
	}
	if mean, ok := f.Float(); ok && mean >= 1 && mean <= 1e7 {
		return workload.Fixed(int(math.Round(mean))), nil
	}
	length, err := workload.ParseLength(strings.TrimSpace(f.String()))
	if err != nil {
		return length, fmt.Errorf("%s: %w", f.Name, err)
	}
	return length, nil
}

func (l *Level) readLoad(row rows.Row) (err error) {
	row.Take("loadmode")
	l.Load.Mode = results.Closed
	if f, ok := row.Take(loadColumns[2]...); ok {
		const most = 20_000
		users, err := f.Count()
		if err != nil || users < 1 || users > most {
			return fmt.Errorf("%s %q is not a number of users from 1 to %d; correct it, or leave the cell empty", f.Name, f.String(), most)
		}
		l.Load.Concurrency = &users
	}
	if f, ok := row.Take(loadColumns[4]...); ok {
		if l.Arrivals, err = scenario.ParseArrivals(strings.TrimSpace(f.String())); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	if f, ok := row.Take(loadColumns[3]...); ok {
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
		return fmt.Errorf("the row has no load; give it a concurrency or a rate (its columns: %s)", row.Names())
	}
	return nil
}

func (l *Level) readLimit(row rows.Row) (err error) {
	if f, ok := row.Take(loadColumns[6]...); ok {
		if l.Limit.Requests, err = f.Count(); err != nil {
			return err
		}
	}
	f, ok := row.Take(loadColumns[5]...)
	if !ok || l.Limit.Requests > 0 && f.Key == "durations" { // that one includes the wait for the last reply
		return nil
	}
	if seconds, isNumber := f.Float(); isNumber && seconds > 0 && seconds < 1e7 {
		l.Limit.Duration = time.Duration(seconds * float64(time.Second))
	} else if l.Limit.Duration, err = scenario.Duration(strings.ToLower(f.String())); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}
