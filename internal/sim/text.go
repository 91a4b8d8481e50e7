package sim

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// This file writes the words of a reply, and damages them under load.

var words = [...]string{" the", " quick", " model", " writes", " one", " more", " word"}

// word is the same at that place in every reply. Its order has no period, or every reply would be a loop.
func word(i int) string {
	// Each round has every word once, so that a reply's size is steady.
	round := uint64(i / len(words))
	rng := rand.NewPCG(round, 1)
	start, step := int(rng.Uint64()%uint64(len(words))), 1+int(rng.Uint64()%uint64(len(words)-1))
	return words[(start+step*(i%len(words)))%len(words)]
}

// damage is what load does to a reply.
type damage int

const (
	intact damage = iota
	garbled
	looping
	crossed
)

var damageKinds = [...]struct{ name, effect string }{
	garbled: {"garble", "turn to broken characters"},
	looping: {"loop", "repeat one word"},
	crossed: {"cross", "are those of another running request"},
}

// oddWord has both capitals and digits, as names and codes do.
var oddWord = regexp.MustCompile(`\b[A-Z]+\d+\b`)

// topicOf finds an odd word near a prompt's end, with which the reply then begins. asked says that the prompt
// is a question about it, which takes no more than that to answer.
func topicOf(text string) (topic string, asked bool) {
	const near = 80
	end := text[max(0, len(text)-near):]
	topic = oddWord.FindString(end)
	return topic, topic != "" && strings.Contains(end, "code word?")
}

// harm draws what happens to a reply that is about to begin.
func (e *simulator) harm(s *sequence, sc *script) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Damage == [len(damageKinds)]float64{} || e.engine.Streams() <= e.DamageAbove {
		return
	}
	draw := e.damageRNG.Float64()
	for kind, share := range e.Damage {
		if draw -= share; draw < 0 {
			sc.damage = damage(kind)
			break
		}
	}
	if sc.damage != crossed {
		return
	}
	var others []string
	for r := range e.engine.Running() {
		if other := r.Owner.(*sequence); other != s {
			others = append(others, other.topic)
		}
	}
	if others != nil {
		sc.topic = others[e.damageRNG.IntN(len(others))]
	}
}
