//go:build linux || darwin

package llama

import "github.com/ebitengine/purego"

// passableWords can be generous, since a large struct is passed by its address.
const passableWords = 96

// receive calls a function that returns a large struct, and gives the value of the words that it left alone.
func receive(function uintptr) (got *roomy, blank uint64) {
	var call func() roomy
	purego.RegisterFunc(&call, function)
	return new(call()), 0
}
