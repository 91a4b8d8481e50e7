//go:build linux || darwin

package llama

import "github.com/ebitengine/purego"

// passableWords is as much as purego puts on the stack.
const passableWords = 26

// receive calls a function that returns a large struct, and gives the value of the words that it left alone.
// The address for the result is a hidden first argument here, so we can mark it and see even a tail of zeros.
func receive(function uintptr) (got *roomy, blank uint64) {
	got, blank = new(roomy), 0xa5a5a5a5a5a5a5a5
	for i := range got.Words {
		got.Words[i] = blank
	}
	var call func(*roomy)
	purego.RegisterFunc(&call, function)
	call(got)
	return got, blank
}
