package client

// textSize estimates, without a tokenizer, how many tokens some chunks held.
type textSize struct {
	chunks int
	// pieces are words, digits and punctuation marks, and at least one for each chunk.
	pieces, firstPieces int
	phrases             int // chunks with more than one word
	bytes, nonASCII     int
}

// measureText sizes one chunk.
func measureText(text []byte) textSize {
	size := textSize{chunks: 1, bytes: len(text)}
	var inWord, afterSpace bool
	for _, b := range text {
		isLetter := b >= 0x80 || b|0x20 >= 'a' && b|0x20 <= 'z'
		if b >= 0x80 {
			size.nonASCII++
		}
		if b > ' ' && afterSpace {
			size.phrases = 1
		}
		if b > ' ' && (!isLetter || !inWord) {
			size.pieces++
		}
		inWord, afterSpace = isLetter, b <= ' ' && size.pieces > 0
	}
	size.pieces = max(size.pieces, 1)
	return size
}

func (t *textSize) add(chunk textSize) {
	if t.chunks == 0 {
		t.firstPieces = chunk.pieces
	}
	t.chunks += chunk.chunks
	t.pieces += chunk.pieces
	t.phrases += chunk.phrases
	t.bytes += chunk.bytes
	t.nonASCII += chunk.nonASCII
}

// tokenByToken reports whether the chunks look like one token each. A token hardly ever spans two words.
func (t textSize) tokenByToken() bool {
	return 10*t.phrases <= t.chunks && t.firstPieces <= largestStep
}

func (t textSize) likelyTokens() int {
	if t.tokenByToken() {
		return t.chunks
	}
	return t.pieces
}

// mostTokens errs on the high side. Outside ASCII, a tokenizer may spend a token on each byte.
func (t textSize) mostTokens() int {
	if t.tokenByToken() {
		return t.chunks + t.nonASCII
	}
	return max(t.pieces, t.bytes/3) + t.nonASCII
}
