package session

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// This file finds the replies that a prompt quotes, as a sub-agent's does its task and a parent's the result.

// letters returns the letters and digits of a text, which are the same inside a JSON string and out of it.
func letters(text string) []byte {
	kept := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\' && i+5 < len(text) && text[i+1] == 'u':
			if r, err := strconv.ParseUint(text[i+2:i+6], 16, 16); err == nil && r >= utf8.RuneSelf {
				kept = utf8.AppendRune(kept, rune(r))
			}
			i += 5
		case b == '\\':
			i++
		case b >= utf8.RuneSelf, b|0x20 >= 'a' && b|0x20 <= 'z', b >= '0' && b <= '9':
			kept = append(kept, b)
		}
	}
	return kept
}

// shinglesOf hashes each run of 21 letters, and keeps a quarter, chosen by their content.
func shinglesOf(text string) (shingles []uint64) {
	const run, bitsEach, odd = 21, 3, 0x9e3779b97f4a7c15
	var window uint64
	for i, b := range letters(text) {
		// A letter is shifted out of the 63 bits at the end of the run.
		window = (window<<bitsEach + uint64(b)*odd) &^ (1 << (run * bitsEach))
		if i >= run-1 && window*odd>>62 == 0 {
			shingles = append(shingles, window)
		}
	}
	slices.Sort(shingles)
	return slices.Compact(shingles)
}

// quotes knows whose reply had each shingle.
type quotes struct {
	Recent[uint64, *linked]
}

// anyones marks a phrase that the replies of several sessions had.
var anyones = new(linked)

// add notes a reply, but for what it repeats of its own prompt.
func (q *quotes) add(call *linked, reply, prompt []uint64) {
	const most = 128
	reply = slices.DeleteFunc(slices.Clone(reply), func(shingle uint64) bool {
		_, isEcho := slices.BinarySearch(prompt, shingle)
		return isEcho
	})
	call.shingles, call.stride = len(reply), 1+len(reply)/most
	for i := 0; i < len(reply); i += call.stride {
		if other := q.Get(reply[i]); other != nil && other.session != call.session {
			q.Put(reply[i], anyones)
		} else {
			q.Put(reply[i], call)
		}
	}
}

// find returns the calls of whose replies a text has more than a phrase: some 80 letters, or a third of either.
func (q *quotes) find(text []uint64) (quoted []*linked) {
	const least, plenty = 2, 16
	counts := map[*linked]int{}
	for _, shingle := range text {
		if call := q.Get(shingle); call != nil && call != anyones {
			counts[call]++
		}
	}
	for call, n := range counts {
		if found := n * call.stride; n >= least && (found >= plenty || 3*found >= min(call.shingles, len(text))) {
			quoted = append(quoted, call)
		}
	}
	slices.SortFunc(quoted, func(a, b *linked) int { return a.Compare(b.Ref) })
	return quoted
}
