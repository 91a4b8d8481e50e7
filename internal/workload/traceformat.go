package workload

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
)

// This file joins a trace to the formats that have readers of their own.

// recogniseFormat leaves whatever is wrong with a file to be said when it is read.
func (p *parser) recogniseFormat(ctx context.Context) {
	look := func(file string, lists []string, at func(*formats.Input)) {
		trial := *p
		trial.files, trial.format = []string{file}, &formats.Format{Lists: lists}
		if f, err := openFeed(ctx, trial); err == nil {
			at(f.input())
			f.Close()
		}
	}
	p.cache = cmp.Or(p.cache, new(rows.Cache))
	defer func() { p.cache = nil }()
	look(p.files[0], formats.Lists, func(in *formats.Input) { p.format = formats.Recognise(in) })
	if p.format == nil || p.format.FirstStart == nil || len(p.files) == 1 {
		return
	}
	starts := map[string]time.Duration{}
	for _, file := range p.files {
		look(file, p.format.Lists, func(in *formats.Input) { starts[file] = p.format.FirstStart(in) })
	}
	slices.SortStableFunc(p.files, func(a, b string) int { return cmp.Compare(starts[a], starts[b]) })
}

func (f *feed) input() *formats.Input {
	mapped := func(row rows.Row) rows.Row {
		f.last = placed{row: row, Place: f.Place()}
		picked := f.pick(row)
		f.Map.silence(row)
		return append(row, picked...)
	}
	return &formats.Input{Reader: f.Reader, TimeUnit: f.TimeUnit, Mapped: mapped, Unused: f.found.noteUnused}
}

// EachStep reads a whole trace of any kind as the lines of a recording, a session at a time, and drops its text.
// Sessions and blocks are numbered from 1, and times count from the first request. It returns what the check found.
func EachStep(ctx context.Context, path string, o FileOptions, visit func(session.Step) error) (FileInfo, error) {
	w := Workload{Trace: &Trace{Path: path, Speed: 1}, ctx: ctx}
	info, err := w.checkFile(&Class{File: o})
	if err != nil {
		return info, err
	}
	r, err := openTrace(ctx, *w.Trace, info.parser)
	if err != nil {
		return info, err
	}
	defer r.reader.Close()
	r.keepsSteps = true
	sessions, blocks := counter[int]{}, counter[uint64]{}
	for {
		_, notes, err := r.assembled()
		if errors.Is(err, io.EOF) {
			return info, nil
		} else if err != nil {
			return info, err
		}
		for _, n := range notes {
			s := *n.step
			s.Session, s.Start = sessions.of(s.Session), max(0, s.Start-*r.firstStart)
			s.Prompt, s.Output = cmp.Or(s.Prompt, defaultTokens), cmp.Or(s.Output, defaultTokens)
			s.After, s.Blocks = slices.Clone(s.After), slices.Clone(s.Blocks)
			for i := range s.After {
				s.After[i].Session = sessions.of(s.After[i].Session)
			}
			for i := range s.Blocks {
				s.Blocks[i].ID = blocks.of(s.Blocks[i].ID)
			}
			if err := visit(s); err != nil {
				return info, err
			}
		}
	}
}

// counter numbers things in the order in which they come.
type counter[T int | uint64] map[T]T

func (c counter[T]) of(thing T) T {
	if c[thing] == 0 {
		c[thing] = T(len(c) + 1)
	}
	return c[thing]
}
