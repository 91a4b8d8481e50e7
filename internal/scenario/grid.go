package scenario

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
)

// Grid is every combination of a sweep's values, less those that are excluded. It may be far too large to list.
type Grid struct {
	// Dimensions begin with the scenario's listed variants, if it has any.
	Dimensions []Dimension
	listed     []Variant
	excluded   []Point
}

// Point is a combination: the place of each dimension's value. In an exclusion, anyValue matches all.
type Point []int

const anyValue = -1

// Grid checks the values and the exclusions against each other.
func (w *Sweep) Grid() (*Grid, error) {
	if w.Vary == nil && w.Listed == nil {
		return nil, errors.New("a sweep needs something to vary; " +
			"add it, as in --vary slots=1,2,4 or --vary prompt-tokens=128,1024")
	}
	g := &Grid{listed: w.Listed}
	if w.Listed != nil {
		g.Dimensions = []Dimension{{Name: "variant", Values: make([]string, len(w.Listed))}}
	}
	size := float64(max(1, len(w.Listed)))
	for _, d := range w.Vary {
		if slices.ContainsFunc(w.Listed, func(v Variant) bool { return v.sets(d.Name) }) {
			return nil, fmt.Errorf("%s is both varied and set by a listed variant; leave out one", d.Name)
		}
		g.Dimensions, size = append(g.Dimensions, d), size*float64(len(d.Values))
	}
	const countable = 1e15
	if size > countable {
		return nil, errors.New("there are too many combinations to count; vary fewer settings")
	}
	for _, text := range w.Exclude {
		if err := g.exclude(text); err != nil {
			return nil, fmt.Errorf("--exclude: %w", err)
		}
	}
	if g.Size() == 0 {
		return nil, errors.New("--exclude leaves no combination; exclude fewer")
	}
	return g, nil
}

func (v Variant) sets(name string) bool {
	return slices.ContainsFunc(v.Settings, func(s Setting) bool { return s.Name == name })
}

// exclude reads NAME=A,OTHER=B. An error never quotes a value, which may be a secret.
func (g *Grid) exclude(text string) error {
	rule := slices.Repeat(Point{anyValue}, len(g.Dimensions))
	var names []string
	var ofListed []Setting
	pairs, _ := human.SplitList(text)
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		name, value = nameOf(name), strings.TrimSpace(value)
		if !ok || slices.Contains(names, name) {
			return errors.New("expected one value for each name, as in tp=1,model=big; " +
				"repeat the flag for other values")
		}
		names = append(names, name)
		d := slices.IndexFunc(g.Dimensions, func(d Dimension) bool { return d.Name == name })
		switch {
		case slices.ContainsFunc(g.listed, func(v Variant) bool { return v.sets(name) }):
			ofListed = append(ofListed, Setting{name, value})
		case d < 0:
			return fmt.Errorf("%q is not varied; use a name that --vary has", name)
		case !slices.Contains(g.Dimensions[d].Values, value):
			return fmt.Errorf("its value of %s is not among those of --vary; write it as it is there", name)
		default:
			rule[d] = slices.Index(g.Dimensions[d].Values, value)
		}
	}
	if ofListed == nil {
		g.excluded = append(g.excluded, rule)
		return nil
	}
	before := len(g.excluded)
	for i, v := range g.listed {
		if !slices.ContainsFunc(ofListed, func(s Setting) bool { return !slices.Contains(v.Settings, s) }) {
			g.excluded = append(g.excluded, rule.With(0, i))
		}
	}
	if len(g.excluded) == before {
		return errors.New("no listed variant has those values; write them as they are in the scenario")
	}
	return nil
}

// With is the same point with one value changed.
func (p Point) With(dimension, value int) Point {
	other := slices.Clone(p)
	other[dimension] = value
	return other
}

// First has the first value of each dimension. It may be excluded.
func (g *Grid) First() Point { return make(Point, len(g.Dimensions)) }

// Has reports whether a point is not excluded. Given only its first values, it reports whether those alone are not.
func (g *Grid) Has(p Point) bool {
	return !slices.ContainsFunc(g.excluded, func(rule Point) bool {
		for d, value := range rule {
			if value != anyValue && (d >= len(p) || p[d] != value) {
				return false
			}
		}
		return true
	})
}

// Size counts the combinations.
func (g *Grid) Size() int { return g.sizeFrom(nil) }

func (g *Grid) sizeFrom(begun Point) (size int) {
	d := len(begun)
	switch {
	case !g.Has(begun):
		return 0
	case d == len(g.Dimensions):
		return 1
	}
	// The values that no exclusion names all count alike.
	unnamed := len(g.Dimensions[d].Values)
	for value := range g.Dimensions[d].Values {
		if slices.ContainsFunc(g.excluded, func(rule Point) bool { return rule[d] == value }) {
			size, unnamed = size+g.sizeFrom(append(begun, value)), unnamed-1
		}
	}
	if unnamed > 0 {
		size += unnamed * g.sizeFrom(append(begun, anyValue))
	}
	return size
}

// Points yields the combinations whose values are all wanted, or with nil all. The last dimension varies fastest.
func (g *Grid) Points(wanted func(dimension, value int) bool) iter.Seq[Point] {
	var walk func(begun Point, yield func(Point) bool) bool
	walk = func(begun Point, yield func(Point) bool) bool {
		d := len(begun)
		if d == len(g.Dimensions) {
			return yield(slices.Clone(begun))
		}
		for value := range g.Dimensions[d].Values {
			next := append(slices.Clip(begun), value)
			if (wanted == nil || wanted(d, value)) && g.sizeFrom(next) > 0 && !walk(next, yield) {
				return false
			}
		}
		return true
	}
	return func(yield func(Point) bool) { walk(nil, yield) }
}

// Part is what one value of a dimension sets.
func (g *Grid) Part(dimension, value int) Variant {
	if dimension == 0 && g.listed != nil {
		return g.listed[value]
	}
	d := g.Dimensions[dimension]
	return Variant{Settings: []Setting{{d.Name, d.Values[value]}}}
}

// Variant is what a point sets.
func (g *Grid) Variant(p Point) Variant {
	v := g.Part(0, p[0])
	for d := 1; d < len(p); d++ {
		s := g.Part(d, p[d]).Settings[0]
		v.Settings = append(slices.Clip(v.Settings), s)
		if v.Label != "" {
			v.Label += " " + s.Name + "=" + s.Value
		}
	}
	return v
}
