// Package human writes text and numbers for people to read.
//
// Text that came from a user or a server goes through [Line] before it reaches a terminal.
package human

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
)

// Line makes foreign text one harmless line: no control codes, and no marks that reorder it.
func Line(s string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(s, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}), " ")
}

// Cut shortens text to at most n characters.
func Cut(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:max(0, n-1)]) + "…"
	}
	return s
}

// Number gives three significant digits, and all the digits of a larger whole number.
func Number(v float64) string {
	if math.Abs(v) >= 99.95 {
		return Count(int(math.Round(v)))
	}
	return strconv.FormatFloat(Round(v, 3), 'f', -1, 64)
}

// Round keeps so many significant digits.
func Round(v float64, digits int) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64)
	return v
}

// Figure is like Number but keeps trailing zeros, and at most three decimals, for a column.
func Figure(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95:
		return Number(v)
	case size >= 9.995:
		return fmt.Sprintf("%.1f", v)
	case size >= 0.9995:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.3f", v)
}

// Count puts commas between thousands.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Counted gives "1 request" or "2 requests".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Ms writes milliseconds in the unit that suits them.
func Ms(ms float64) string {
	switch size := math.Abs(ms); {
	case size >= 999_500:
		return Duration(time.Duration(math.Round(ms/1000)) * time.Second)
	case size >= 99950:
		return fmt.Sprintf("%.0f s", ms/1000)
	case size >= 9995:
		return fmt.Sprintf("%.1f s", ms/1000)
	case size >= 999.5:
		return fmt.Sprintf("%.2f s", ms/1000)
	case size >= 99.95:
		return fmt.Sprintf("%.0f ms", ms)
	case size >= 9.995:
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.2f ms", ms)
}

// Duration leaves out the zeros at its end: 4m, and not 4m0s.
func Duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Percent writes a share. It never rounds to 0% or 100% what is not.
func Percent(share float64) string {
	for digits := 1; ; digits++ {
		s := strconv.FormatFloat(100*share, 'f', digits, 64)
		if v, _ := strconv.ParseFloat(s, 64); v != 0 && v != 100 || v == 100*share || digits == 6 {
			return strings.TrimSuffix(s, ".0") + "%"
		}
	}
}

// Nearest returns the choice that is the fewest edits from the word, and how many.
func Nearest(word string, choices []string) (best string, edits int) {
	edits = math.MaxInt
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(strings.ToLower(Cut(word, 100)), choice); d < edits {
			best, edits = choice, d
		}
	}
	return best, edits
}

// Numbered names things by their numbers: "shard 1", "shards 1, 4, 5".
func Numbered(noun string, numbers []int) string {
	if len(numbers) != 1 {
		noun += "s"
	}
	return noun + " " + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ", ")
}
