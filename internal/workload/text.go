package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/client"
)

// vocabulary has common words of equal length. Real tokenizers make one token
// of each, and one that counts characters also finds them all alike.
var vocabulary = strings.Fields(`that with they this from have what were when your said will each them
then many some into more like time make than been made over down only find long very just most know back
much good used same look also came come work word must does part even well such here take help away went
tell name home give line read last left next both show want form food keep feet land side once life took
four head kind live page need hand high year soon ever hard near best sure knew told hear room city play five`)

// instruction keeps a real model writing, on servers that cannot be told to ignore the end of its reply.
const instruction = "\n\nWrite a very long story that uses all of those words."

// stream makes the random numbers of one purpose and one request.
func stream(keys ...uint64) *rand.Rand {
	h := mix(keys...)
	return rand.New(rand.NewPCG(h, ^h*0x9e3779b97f4a7c15))
}

func mix(keys ...uint64) (h uint64) {
	for _, k := range keys { // SplitMix64's mixer, since neighbouring seeds must not give related streams
		h = (h ^ k) + 0x9e3779b97f4a7c15
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		h ^= h >> 31
	}
	return h
}

// words deals n words from one shuffle of the vocabulary after another, so that
// the length in tokens is steady even where some words take more than one.
func words(rng *rand.Rand, n int) string {
	var text strings.Builder
	text.Grow(5 * n)
	deck := append(make([]string, 0, 128), vocabulary...)
	for i := range n {
		next := i % len(deck)
		pick := next + rng.IntN(len(deck)-next)
		deck[next], deck[pick] = deck[pick], deck[next]
		if i > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(deck[next])
	}
	return text.String()
}

// Scale converts tokens to words for one model and API.
type Scale struct {
	Calibrated  bool
	PerWord     float64
	Template    float64 // around a lone user message
	instruction float64
	system      float64 // added by a system message; negative if it replaces a built-in one
	exchange    int     // around a reply and the user's next message
}

// Guess is the scale for a server that does not count.
var Guess = Scale{PerWord: 1, instruction: 12}

// Roles says which messages besides the user's a run will write.
type Roles struct{ System, Assistant bool }

// Calibrate learns the scale from the server's count of a few short prompts.
// count returns 0 if the server gives none.
func Calibrate(salt uint64, roles Roles, count func([]client.Message) (int, error)) (Scale, error) {
	const few = 8
	rng := stream(salt, forCalibration)
	// The same words in another order each time, since some servers leave a cached prefix uncounted.
	deck := strings.Fields(words(rng, few))
	short := func() string {
		deck = append(deck[1:], deck[0])
		// Only the first word can change the count, so shards get one scale from texts of their own.
		rest := slices.Clone(deck[1:])
		rand.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		return deck[0] + " " + strings.Join(rest, " ")
	}
	probes := [][]client.Message{
		{user(short())},
		{user(short() + " " + words(rng, len(vocabulary)))},
		{user(short() + instruction)},
	}
	if roles.System {
		probes = append(probes, []client.Message{{Role: "system", Content: short()}, user(short())})
	}
	var counts [4]float64
	for i, messages := range probes {
		n, err := count(messages)
		if err != nil || n == 0 {
			return Guess, err
		}
		counts[i] = float64(n)
	}
	base, withVocabulary, withInstruction := counts[0], counts[1], counts[2]
	s := Scale{Calibrated: true, instruction: withInstruction - base}
	s.PerWord = (withVocabulary - base) / float64(len(vocabulary))
	// Real tokenizers make 1 token of a word, and one that counts bytes makes 5.
	const fewestPerWord, mostPerWord = 0.5, 8
	if s.PerWord < fewestPerWord || s.PerWord > mostPerWord {
		return Guess, nil // whatever it counts, it is not tokens
	}
	s.Template = base - few*s.PerWord
	if roles.System {
		s.system = counts[3] - base - few*s.PerWord
	}
	if !roles.Assistant {
		return s, nil
	}
	n, err := count([]client.Message{user(short()), {Role: "assistant", Content: short()}, user(short())})
	s.exchange = max(0, int(math.Round(float64(n)-base-2*few*s.PerWord)))
	return s, err
}

func user(text string) client.Message { return client.Message{Role: "user", Content: text} }

func (s Scale) words(tokens float64) int { return max(1, s.wordsOrNone(tokens)) }

func (s Scale) wordsOrNone(tokens float64) int { return max(0, int(math.Round(tokens/s.PerWord))) }

// prompt writes a user's message of so many tokens. The random words come
// first, so that no two prompts share a prefix.
func (s Scale) prompt(rng *rand.Rand, tokens float64) string {
	const fewest = 8
	n := s.words(tokens - s.instruction)
	if n >= fewest {
		return words(rng, n) + instruction
	}
	return words(rng, s.words(tokens))
}
