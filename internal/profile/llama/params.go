//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebitengine/purego"
)

// roomy holds either struct of parameters, with much to spare.
type roomy struct{ Words [128]uint64 }

// params is llama_model_params or llama_context_params, as opaque words.
// Passing more than the library reads is harmless, since the struct is the last argument.
type params struct{ Words [passableWords]uint64 }

func (l *library) defaults(function string) (p params, err error) {
	address, err := purego.Dlsym(l.handle, function)
	if err != nil {
		return p, fmt.Errorf("it has no function %s", function)
	}
	got, blank := receive(address)
	if slices.ContainsFunc(got.Words[passableWords:], func(word uint64) bool { return word != blank }) {
		return p, fmt.Errorf("the result of %s is larger than the %d bytes that we can pass", function, 8*passableWords)
	}
	copy(p.Words[:], got.Words[:])
	return p, nil
}

// pair is two 32-bit fields in a word.
func pair(first, second int) uint64 { return uint64(uint32(first)) | uint64(uint32(second))<<32 }

// setGPULayers expects two null pointers, and then n_gpu_layers beside a split_mode of 1.
func (p *params) setGPULayers(n int) error {
	if p.Words[0] != 0 || p.Words[1] != 0 ||
		!slices.Contains([]uint64{pair(-1, 1), pair(0, 1), pair(999, 1)}, p.Words[2]) {
		return errors.New("n_gpu_layers is not where we expect it")
	}
	p.Words[2] = pair(n, 1)
	return nil
}

// setSizes expects n_ctx, n_batch, n_ubatch and n_seq_max to lead. The context is asked later whether they did.
func (p *params) setSizes(context, step, sequences int) error {
	if p.Words[1]>>32 != 1 {
		return errors.New("n_seq_max is not where we expect it")
	}
	p.Words[0], p.Words[1] = pair(context, step), pair(step, sequences)
	return nil
}

// setCallback finds cb_eval, which moves: it and its user data are null, and type_k and type_v follow, both F16.
func (p *params) setCallback(callback uintptr) (place int, _ error) {
	var found []int
	for i := range len(p.Words) - 2 {
		if p.Words[i] == 0 && p.Words[i+1] == 0 && p.Words[i+2] == pair(1, 1) {
			found = append(found, i)
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("%d places could hold its eval callback", len(found))
	}
	p.Words[found[0]] = uint64(callback)
	return found[0], nil
}

// setCacheType sets type_k and type_v, from the place of the callback.
func (p *params) setCacheType(callback, kind int) { p.Words[callback+2] = pair(kind, kind) }

// setFlashAttention expects, in newer builds, an enum that is "auto" before eight fields of RoPE,
// which end at the callback.
// Older builds have a bool, the third after the abort callback. The graph shows later whether either was right.
func (p *params) setFlashAttention(callback int, on, isEnum bool) error {
	var value uint64
	if on {
		value = 1
	}
	if !isEnum {
		const embeddingsOffloadFlash = 0xffffff
		if callback+5 >= len(p.Words) || p.Words[callback+5]&embeddingsOffloadFlash != 0x000100 {
			return errors.New("flash_attn is not where we expect it")
		}
		p.Words[callback+5] |= value << 16
		return nil
	}
	// It is the last of four enums that are all -1, and padding may lie between it and the callback.
	const auto = 0xffffffff
	field := func(i int) uint64 { return p.Words[i/2] >> (32 * (i % 2)) & auto }
	for _, i := range []int{2*callback - 9, 2*callback - 10} {
		if i >= 3 && field(i) == auto && field(i-1) == auto && field(i+1) == 0 {
			p.Words[i/2] = p.Words[i/2]&^(auto<<(32*(i%2))) | value<<(32*(i%2))
			return nil
		}
	}
	return errors.New("flash_attn_type is not where we expect it")
}
