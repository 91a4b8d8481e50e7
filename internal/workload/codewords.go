package workload

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"sync"
)

// A code word is four capitals and six digits, such as XKTR481926. Even a tiny model can copy that, and there are
// 10^11 of them, so that no reply holds one by chance.
const (
	codeLetters, codeDigits = 4, 6
	consonants              = "BCDFGHJKMNPQRSTVWXZ"
)

// CodeWords remembers those that were given out lately. It is safe for concurrent use. A nil one has none.
type CodeWords struct {
	mu            sync.Mutex
	latest, older map[string]bool
}

func (c *CodeWords) fresh(rng *rand.Rand) string {
	var code []byte
	for range codeLetters {
		code = append(code, consonants[rng.IntN(len(consonants))])
	}
	const least = 100_000
	code = strconv.AppendInt(code, least+rng.Int64N(9*least), 10)

	c.mu.Lock()
	defer c.mu.Unlock()
	const remembered = 50_000 // well over what can be in flight
	if c.latest == nil || len(c.latest) == remembered {
		c.older, c.latest = c.latest, map[string]bool{}
	}
	c.latest[string(code)] = true
	return string(code)
}

// Foreign reports whether a reply holds a code word that its own request does not.
func (c *CodeWords) Foreign(reply, request []byte) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	digits := 0
	for i, b := range reply {
		if digits++; b < '0' || b > '9' {
			digits = 0
		}
		if start := i + 1 - codeDigits - codeLetters; digits == codeDigits && start >= 0 {
			code := bytes.ToUpper(reply[start : i+1])
			if (c.latest[string(code)] || c.older[string(code)]) && !bytes.Contains(request, code) {
				return true
			}
		}
	}
	return false
}
