package session

// This file guesses tokens from the kinds of a text's bytes. Length alone would misplace the end of a shared
// system prompt, since JSON or a log has more than twice the tokens of as much prose.

const weightPerToken = 10

// weights are typical of byte-pair tokenizers, on prose, code, JSON and logs.
var weights = func() (table [256]uint8) {
	const space, letter, nonASCII, mark, digit = 1, 2, 3, 6, 9
	for b := range table {
		switch {
		case b == ' ':
			table[b] = space
		case b >= 0x80:
			table[b] = nonASCII
		case b|0x20 >= 'a' && b|0x20 <= 'z':
			table[b] = letter
		case b >= '0' && b <= '9':
			table[b] = digit
		default:
			table[b] = mark
		}
	}
	return table
}()

func weightOf(text string) (weight int) {
	for i := range len(text) {
		weight += int(weights[text[i]])
	}
	return weight
}

// GuessTokens is usually within a third of a tokenizer's count.
func GuessTokens(text string) float64 { return float64(weightOf(text)) / weightPerToken }
