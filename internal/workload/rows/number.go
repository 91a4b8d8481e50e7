package rows

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
)

var (
	grouped    = regexp.MustCompile(`^[1-9]\d{0,2}([,' \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	groupMarks = strings.NewReplacer(",", "", "'", "", " ", "", "\u00a0", "", "\u202f", "")
	// oneGroup could be thousands or a fraction.
	oneGroup  = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	withComma = regexp.MustCompile(`^\d+,\d+$`)
)

// hasDecimalComma reports whether a cell is a number whose comma cannot mark thousands, such as 0,125 or 1,5.
func hasDecimalComma(cell string) bool {
	const longestNumber = 32 // a longer cell is text, and is not searched
	mayBeNumber := len(cell) < longestNumber && strings.Contains(cell, ",")
	return mayBeNumber && withComma.MatchString(cell) && !grouped.MatchString(cell)
}

// CommaInDoubt reports whether a comma was taken to mark thousands, and could as well mark a fraction.
func (f Field) CommaInDoubt() bool {
	return !f.decimalComma && strings.Contains(f.text, ",") && oneGroup.MatchString(f.text)
}

// HasDecimalComma reports whether the cell is a number such as 1,5. In a table that has one, 1.200 may be thousands.
func (f Field) HasDecimalComma() bool { return hasDecimalComma(f.text) }

// Float reads any finite number.
func (f Field) Float() (float64, bool) {
	v, err := strconv.ParseFloat(f.decimal(), 64)
	return v, err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
}

// decimal rewrites a number as spreadsheets show it into the form that Go parses.
func (f Field) decimal() string {
	text := strings.TrimSpace(f.String())
	if strings.Trim(text, "0123456789.") == "" {
		return text
	}
	commaIsPoint := f.decimalComma && strings.Count(text, ",") == 1 && !strings.Contains(text, ".")
	if grouped.MatchString(text) && !commaIsPoint {
		return groupMarks.Replace(text)
	}
	return strings.Replace(text, ",", ".", 1)
}

// ErrThousandsOrFraction is of a count such as 1.200.
var ErrThousandsOrFraction = errors.New("could be thousands or a fraction; write it without separators")

// Count reads a whole number that is not negative.
func (f Field) Count() (int, error) {
	if n, err := strconv.Atoi(f.text + string(f.raw)); err == nil && n >= 0 {
		return n, nil
	}
	const exactInFloat = 1e15
	text, decimal := f.String(), f.decimal()
	if oneGroup.MatchString(decimal) && f.raw == nil {
		return 0, fmt.Errorf("%s %q %w", f.Name, text, ErrThousandsOrFraction)
	}
	if v, err := strconv.ParseFloat(decimal, 64); err == nil && v >= 0 && v < exactInFloat && v == math.Trunc(v) {
		return int(v), nil
	}
	return 0, fmt.Errorf("%s %q is not a whole number of 0 or more; write it like 128", f.Name, human.Cut(text, 40))
}

// Duration reads a length of time that has its unit, such as 1.5s.
func (f Field) Duration() (time.Duration, bool) {
	text := f.String()
	if !strings.HasSuffix(text, "s") {
		return 0, false
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

// Number reads a number that is not negative, as a whole part and a fraction,
// so that an epoch time keeps its precision.
func (f Field) Number() (whole int64, fraction float64, ok bool) {
	text := f.decimal()
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || !(v >= 0 && v < 4e18) {
		return 0, 0, false
	}
	digits, decimals, _ := strings.Cut(text, ".")
	whole, err = strconv.ParseInt(digits, 10, 64)
	if err == nil && !strings.ContainsAny(decimals, "eE") {
		fraction, _ = strconv.ParseFloat("0."+decimals+"0", 64)
		return whole, fraction, true
	}
	return int64(v), v - math.Trunc(v), true
}
