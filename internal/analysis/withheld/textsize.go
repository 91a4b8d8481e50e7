package withheld

import (
	"unicode"
	"unicode/utf8"
)

// chunkSize estimates, without a tokenizer, how many tokens one chunk of text held.
type chunkSize struct {
	// likely is 1 unless the text is too long or too mixed for one token. spare is how many more there may have been.
	likely, spare float32
}

// The classes of character. Tokenizers first split text where the class changes, so no token spans two.
const (
	space = iota
	letter
	ideograph // of a script that is written without spaces
	digit
	mark
)

// tokensPerCharacter is typical of each class, within one run of it.
var tokensPerCharacter = [...]float32{letter: 1.0 / 8, ideograph: 2.0 / 3, digit: 1.0 / 2, mark: 1.0 / 3}

func classOf(r rune) int {
	switch {
	case r <= ' ':
		return space
	case r >= '0' && r <= '9':
		return digit
	case !unicode.IsLetter(r) && !unicode.IsMark(r):
		return mark
	case r >= 0x2e80 || r >= 0xe00 && r < 0x1100: // Chinese, Japanese and Korean; Thai and its neighbours
		return ideograph
	}
	return letter
}

func measureText(text []byte) chunkSize {
	var (
		runs, characters, nonASCII int
		tokens, inRun              float32
		previous, length           = space, 0
	)
	for rest := text; len(rest) > 0; characters++ {
		r, width := utf8.DecodeRune(rest)
		rest = rest[width:]
		class, weight := classOf(r), float32(1)
		if width > 1 {
			nonASCII++
			if class == letter {
				weight = 3 // vocabularies have fewer long words in other alphabets
			}
		}
		// A word may take one mark before it and digits after it, as in "_id2".
		afterMark := previous == mark && length == 1 && class == letter
		afterWord := previous == letter && class == digit
		if class != previous && !afterMark && !afterWord {
			if previous != space {
				tokens += max(1, inRun)
			}
			if class != space {
				runs++
			}
			inRun, length = 0, 0
		}
		inRun += weight * tokensPerCharacter[class]
		previous = class
		length++
	}
	if previous != space {
		tokens += max(1, inRun)
	}

	const (
		longestToken    = 2.5 // by the estimate above
		tokenizerSpread = 0.3 // the share by which a small vocabulary may need more than that estimate
	)
	switch {
	case runs > 1 || tokens > longestToken:
		return chunkSize{likely: tokens, spare: tokenizerSpread*tokens + float32(nonASCII)/2}
	case previous == ideograph && nonASCII >= 3:
		return chunkSize{likely: 1, spare: float32(nonASCII - 1)}
	case nonASCII == 1 && characters <= 2: // a character that the vocabulary lacks takes a token for each byte
		return chunkSize{likely: 1, spare: float32(len(text) - characters)}
	}
	return chunkSize{likely: 1}
}

// likelyTokens adds up some chunks.
func likelyTokens(chunks []chunkSize) (tokens float64) {
	for _, c := range chunks {
		tokens += float64(c.likely)
	}
	return tokens
}

func spareTokens(chunks []chunkSize) (tokens float64) {
	for _, c := range chunks {
		tokens += float64(c.spare)
	}
	return tokens
}
