package scenario

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// value makes a flag of a function.
type value struct {
	kind, text string
	set        func(string) error
}

func (v *value) Set(text string) error { return v.set(text) }
func (v *value) String() string        { return v.text }
func (v *value) Type() string          { return v.kind }

// variable is a flag that can also tell the value that it was parsed into.
type variable struct {
	value
	get func() any
}

// One makes a flag that parses into a variable. The default is shown in the help.
func One[T any](to *T, shownDefault string, parse func(string) (T, error)) pflag.Value {
	set := func(text string) (err error) {
		*to, err = parse(text)
		return err
	}
	return &variable{value{"value", shownDefault, set}, func() any { return *to }}
}

// List makes a flag that takes a comma-separated list, and may be repeated.
func List[T any](to *[]T, parse func(string) (T, error)) pflag.Value {
	set := func(text string) error {
		for part := range strings.SplitSeq(text, ",") {
			v, err := parse(strings.TrimSpace(part))
			if err != nil {
				return err
			}
			*to = append(*to, v)
		}
		return nil
	}
	return &variable{value{"list", "", set}, func() any { return *to }}
}

// Repeatable reports whether a flag's values add up.
func Repeatable(f *pflag.Flag) bool {
	return f.Value.Type() == "list" || f.Value.Type() == "stringArray"
}

func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// These bounds are far outside any real test. They keep sums, products and nanoseconds from overflowing.
const (
	largestNumber       = 1e9
	mostTokens          = 1e7
	leastRate, mostRate = 1e-5, 1e6 // a second
	longestTime         = 10_000 * time.Hour
)

// Whole parses a whole number of at least low.
func Whole(low, example int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < low || n > largestNumber {
			return 0, fmt.Errorf("%q is not a whole number from %d to a billion; try %d", text, low, example)
		}
		return n, nil
	}
}

// Tokens parses one fixed length.
func Tokens(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > mostTokens {
		return 0, fmt.Errorf("%q is not a number of tokens from 1 to 10000000; try 128", text)
	}
	return n, nil
}

// Positive parses a number above zero.
func Positive(example string) func(string) (float64, error) {
	return func(text string) (float64, error) {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil || !(v >= 1/largestNumber && v <= largestNumber) {
			return 0, fmt.Errorf("%q is not a positive number; try %s", text, example)
		}
		return v, nil
	}
}

// Rate reads "2", "2/s", "120/m" or "7200/h" as requests a second.
func Rate(text string) (float64, error) {
	number, unit, hasUnit := strings.Cut(strings.ToLower(text), "/")
	seconds := 1.0
	if hasUnit {
		seconds = map[string]float64{
			"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600,
		}[strings.TrimSpace(unit)]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || seconds == 0 || math.IsNaN(n) {
		return 0, fmt.Errorf("%q is not a rate; try 2/s or 120/m", text)
	}
	r := n / seconds
	if r >= leastRate && r <= mostRate {
		return r, nil
	}
	return 0, fmt.Errorf("the rate %q is not between 0.00001/s and 1000000/s; try 2/s", text)
}

// Choice parses one of a few words.
func Choice[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		word := T(strings.ToLower(text))
		if slices.Contains(choices, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not known; try one of %v", text, choices)
	}
}

// Duration parses a time above zero.
func Duration(text string) (time.Duration, error) {
	d, err := DurationOrZero(text)
	if err == nil && d == 0 {
		err = fmt.Errorf("%q is no time at all; try 30s or 5m", text)
	}
	return d, err
}

// DurationOrZero parses a time that may be 0.
func DurationOrZero(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 || d > longestTime {
		return 0, fmt.Errorf("%q is not a time with a unit; try 30s or 5m", text)
	}
	return d, nil
}

func truth(text string) (bool, error) {
	v, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return v, nil
}

func countOrDuration(text string) (Limit, error) {
	if n, err := Whole(0, 0)(text); err == nil {
		return Limit{Requests: n}, nil
	}
	d, err := DurationOrZero(text)
	if err != nil {
		return Limit{}, fmt.Errorf("%q is neither a count nor a time; try 10 or 30s", text)
	}
	return Limit{Duration: d}, nil
}

func seed(text string) (uint64, error) {
	// Larger ones would not survive JSON readers that use floating point.
	n, err := strconv.ParseUint(text, 10, 53)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of at most 15 digits; try 1", text)
	}
	return n, nil
}
