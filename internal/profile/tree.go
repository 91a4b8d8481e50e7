package profile

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
)

var (
	// A number in a path: the 3 of blk.3.ffn_up, or the counter of torch's Linear_100.
	dottedNumber  = regexp.MustCompile(`(^|\.)\d+\b`)
	countedNumber = regexp.MustCompile(`(_)\d+\b`)
	dottedFrame   = regexp.MustCompile(`[^.]+(\.\d+\b)*`)
)

// group is the name that a module shares with its like in the other layers.
func (p Part) group() string {
	switch {
	case p.Layer == nil:
		return p.Name
	case dottedNumber.MatchString(p.Name):
		return dottedNumber.ReplaceAllString(p.Name, "$1*")
	}
	return countedNumber.ReplaceAllString(p.Name, "$1*")
}

// Frame is a box of a flame graph. Its time includes that of its children.
type Frame struct {
	Name string `json:"name"`
	// Kind is empty if the modules in it are of several.
	Kind string `json:"kind,omitempty"`
	// Layer is nil unless they are all in one.
	Layer    *int     `json:"layer,omitempty"`
	TotalMs  float64  `json:"ms"`
	Children []*Frame `json:"children,omitempty"`

	byName map[string]*Frame
}

// Unattributed names the time that is in no row.
const Unattributed = "unattributed"

// ByPath nests the modules as the model does. Kernels have no place there, so they go under their kind.
func (ph *Phase) ByPath() *Frame {
	return ph.tree(func(m Module) []string {
		switch {
		case m.Type == Kernel:
			return []string{"kernels", m.Kind, m.Name}
		case strings.Contains(m.Name, "/"):
			return strings.Split(m.Name, "/")
		}
		return dottedFrame.FindAllString(m.Name, -1)
	})
}

// ByKind nests the modules by kind, and then by group.
func (ph *Phase) ByKind() *Frame {
	return ph.tree(func(m Module) []string { return slices.Compact([]string{m.Kind, m.group(), m.Name}) })
}

func (ph *Phase) tree(path func(Module) []string) *Frame {
	root := &Frame{Name: ph.Name, TotalMs: ph.TotalMs}
	for _, m := range ph.Modules {
		f := root
		for _, name := range path(m) {
			f = f.child(name, m.Part)
			f.TotalMs += m.TotalMs
		}
	}
	root.sort()
	if ph.UnattributedMs > 0 {
		root.Children = append(root.Children, &Frame{
			Name: Unattributed, Kind: Unattributed, TotalMs: ph.UnattributedMs,
		})
	}
	return root
}

func (f *Frame) child(name string, of Part) *Frame {
	c := f.byName[name]
	if c == nil {
		c = (&Frame{Name: name, Kind: of.Kind, Layer: of.Layer})
		if f.byName == nil {
			f.byName = map[string]*Frame{}
		}
		f.byName[name], f.Children = c, append(f.Children, c)
	}
	if c.Kind != of.Kind {
		c.Kind = ""
	}
	if place(c.Layer) != place(of.Layer) {
		c.Layer = nil
	}
	return c
}

func place(layer *int) int { return *cmp.Or(layer, new(math.MaxInt)) }

// sort puts layers first and in their order, and all else by size.
func (f *Frame) sort() {
	slices.SortStableFunc(f.Children, func(a, b *Frame) int {
		return cmp.Or(cmp.Compare(place(a.Layer), place(b.Layer)), cmp.Compare(b.TotalMs, a.TotalMs))
	})
	for _, c := range f.Children {
		c.sort()
	}
}
