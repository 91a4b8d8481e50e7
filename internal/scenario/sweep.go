package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/loadtest/loadtest/internal/base/human"
)

// Sweep says which variants to try, and how to start their servers.
type Sweep struct {
	Launch string
	// LaunchTimeout and TotalBudget are 0 unless the user chose them.
	LaunchTimeout, TotalBudget time.Duration
	Vary                       []Dimension
	Exclude                    []string
	// Listed are a scenario's own variants. Each is combined with all of Vary.
	Listed []Variant
}

// Dimension is a name, and the values to try for it.
type Dimension struct {
	Name   string
	Values []string
}

// Variant is one combination.
type Variant struct {
	// Label is set if a scenario named it.
	Label    string
	Settings []Setting
	// Launch, if set, takes the place of the sweep's.
	Launch      string
	CostPerHour float64
}

// Setting is a placeholder or a flag, with its value.
type Setting struct{ Name, Value string }

// Flags bind a sweep's settings, which are a scenario's keys too.
func (w *Sweep) Flags() *pflag.FlagSet {
	f := NewFlags("Sweep")
	// It stays a plain string, because a parse error here would quote its secrets.
	f.StringVar(&w.Launch, "launch", "",
		"start each variant's server with this `COMMAND`, with no shell; {port} is a free port")
	f.Var(&value{"list", "", w.addDimension}, "vary",
		"try each of `NAME=A,B`: a {NAME} in --launch, or else a request or load flag; repeatable")
	f.StringArrayVar(&w.Exclude, "exclude", nil,
		"leave out the combinations that have all of `NAME=A,OTHER=B`; repeatable")
	f.Var(One(&w.TotalBudget, "", Duration), "total-budget",
		"the `TIME` for the whole sweep; if that is too short to try everything, it searches for the best")
	f.Var(One(&w.LaunchTimeout, "10m", Duration), "launch-timeout", "the `TIME` that a server may take to answer")
	return f
}

func (w *Sweep) addDimension(text string) error {
	name, values, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("expected a name and its values; try slots=1,2,4")
	}
	return w.addList(name, values)
}

func (w *Sweep) addList(name, list string) error {
	values, whole := human.SplitList(list)
	if !whole {
		return errors.New("a { or [ among the values is never closed; close it, or list the values in a scenario")
	}
	return w.addValues(name, values)
}

// nameOf takes a name that was written as a flag or a placeholder too.
func nameOf(text string) string { return strings.Trim(strings.TrimSpace(text), "-{}") }

func (w *Sweep) addValues(name string, values []string) error {
	const mostValues = 1000
	d := Dimension{Name: nameOf(name)}
	if d.Name == "" || len(values) == 0 {
		return errors.New("expected a name and its values; try slots=1,2,4")
	} else if slices.ContainsFunc(w.Vary, func(other Dimension) bool { return other.Name == d.Name }) {
		return fmt.Errorf("%s is varied twice; list all its values at once, as in %[1]s=1,2,4", d.Name)
	} else if len(values) > mostValues {
		return fmt.Errorf("%s has over %s values; list fewer, and then sweep again around the best",
			d.Name, human.Count(mostValues))
	}
	for _, v := range values {
		v = strings.TrimSpace(v)
		if v == "" {
			return fmt.Errorf("a value of %s is empty; look for a comma too many", d.Name)
		} else if slices.Contains(d.Values, v) {
			return fmt.Errorf("a value of %s is listed twice; to measure each more than once, use --repeat", d.Name)
		}
		d.Values = append(d.Values, v)
	}
	w.Vary = append(w.Vary, d)
	return nil
}

// loadVary reads a scenario's vary: names with lists of values, or a list in the flag's form.
func (w *Sweep) loadVary(l loader, n *yaml.Node) error {
	if n == nil {
		return nil
	} else if n.Kind != yaml.MappingNode {
		flag := &pflag.Flag{Value: &value{"list", "", w.addDimension}}
		if err := l.set(flag, n); err != nil {
			return l.errorf(n, "vary: %w", err)
		}
		return nil
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if err := w.addNode(pair[0].Value, resolve(pair[1])); err != nil {
			return l.errorf(pair[0], "vary: %w", err)
		}
	}
	return nil
}

// addNode takes a list, or its values in one text. A value that has a structure of its own becomes JSON.
func (w *Sweep) addNode(name string, list *yaml.Node) (err error) {
	if list.Kind != yaml.SequenceNode {
		return w.addList(name, list.Value)
	}
	values := make([]string, len(list.Content))
	for i, item := range list.Content {
		item = resolve(item)
		values[i] = item.Value
		if item.Kind != yaml.ScalarNode {
			values[i], err = asJSON(item)
		}
		if err != nil {
			return err
		}
	}
	return w.addValues(name, values)
}

// addListed reads one of a scenario's variants. Any key that is not its own is a value, as are those under "values".
func (w *Sweep) addListed(l loader, n *yaml.Node) (err error) {
	const example = "as in {slots: 4, cost-per-hour: 2.5}"
	n = resolve(n)
	if n.Kind != yaml.MappingNode {
		return l.errorf(n, "a variant is keys and values, %s", example)
	}
	var v Variant
	for pairs := n.Content; len(pairs) > 0 && err == nil; pairs = pairs[2:] {
		name, node := strings.TrimSpace(pairs[0].Value), resolve(pairs[1])
		switch key := keyOf(name); {
		case key == "values" && node.Kind == yaml.MappingNode:
			pairs = slices.Concat(pairs, node.Content)
		case node.Kind != yaml.ScalarNode || node.Tag == "!!null":
			err = fmt.Errorf("%s needs one value, %s", name, example)
		case key == "name" || key == "label":
			v.Label, err = Label(node.Value)
		case key == "launch":
			v.Launch = node.Value
		case key == "cost-per-hour":
			v.CostPerHour, err = Positive("2.50")(node.Value)
		case v.sets(name):
			err = fmt.Errorf("%s is set twice; keep one", name)
		default:
			v.Settings = append(v.Settings, Setting{name, node.Value})
		}
	}
	if err == nil && v.Label == "" && v.Settings == nil {
		err = errors.New("a variant needs a name or a value, " + example)
	}
	if err != nil {
		return l.errorf(n, "%w", err)
	}
	if l.overridden["launch"] {
		v.Launch = ""
	}
	w.Listed = append(w.Listed, v)
	return nil
}

func (w *Sweep) load(l loader, lists map[string]*yaml.Node) error {
	if w == nil {
		return nil
	}
	return cmp.Or(w.loadVary(l, lists["vary"]), l.each(lists["variants"], w.addListed))
}
