package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/results/store"
)

// openSides reads the runs of a comparison, and sorts them into its two sides.
// Two paths are a side each. More are grouped by label or, if they all share one, by the folder that holds them.
func openSides(ctx context.Context, paths []string) (base, next []*store.Saved, err error) {
	if len(paths) < 2 {
		return nil, nil, errors.New("name two saved runs, as in loadtest compare results/before results/after, " +
			"or two servers, with --url A --vs B")
	}
	if len(paths) == 2 {
		base, err = new(opening).open(ctx, store.Expand(paths[0]))
		if err == nil {
			next, err = new(opening).open(ctx, store.Expand(paths[1]))
		}
		return base, next, err
	}
	runs, err := new(opening).open(ctx, expand(paths))
	if err != nil {
		return nil, nil, err
	}
	// Patterns may overlap, and a run that counted twice would make the runs seem more alike than they are.
	runs, _ = distinct(runs, func(s *store.Saved) string { return filepath.Clean(s.Dir) })
	key := func(s *store.Saved) string { return s.Label }
	_, labels := distinct(runs, key)
	if len(labels) == 1 {
		key = func(s *store.Saved) string { return filepath.Dir(filepath.Clean(s.Dir)) }
	}
	_, sides := distinct(runs, key)
	if len(sides) != 2 {
		return nil, nil, fmt.Errorf("these %d runs make two sides only if they have two labels, "+
			"and they have %d (%s); name fewer, or run each side with its own --label",
			len(runs), len(labels), strings.Join(labels, ", "))
	}
	for _, run := range runs {
		if key(run) == key(runs[0]) {
			base = append(base, run)
		} else {
			next = append(next, run)
		}
	}
	return base, next, nil
}

// distinct returns the first run with each key, and the keys.
func distinct(runs []*store.Saved, key func(*store.Saved) string) (firsts []*store.Saved, keys []string) {
	for _, run := range runs {
		if !slices.Contains(keys, key(run)) {
			firsts = append(firsts, run)
			keys = append(keys, key(run))
		}
	}
	return firsts, keys
}

// sideName tells a side by its folder, where its label does not.
func sideName(runs []*store.Saved) string {
	if len(runs) > 1 {
		return filepath.Dir(filepath.Clean(runs[0].Dir))
	}
	return runs[0].Dir
}
