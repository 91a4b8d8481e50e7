//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile/gguf"
)

// batch is struct llama_batch.
type batch struct {
	Count         int32
	_             int32
	Tokens        *int32
	_             uintptr
	Positions     *int32
	SequenceCount *int32
	Sequences     **int32
	WantLogits    *bool
}

// input is a token of a pass.
type input struct {
	token, position, sequence int32
	wantLogits                bool
}

func (b *batch) set(inputs []input) {
	n := len(inputs)
	b.Count = int32(n)
	for i, in := range inputs {
		unsafe.Slice(b.Tokens, n)[i] = in.token
		unsafe.Slice(b.Positions, n)[i] = in.position
		unsafe.Slice(b.SequenceCount, n)[i] = 1
		*unsafe.Slice(b.Sequences, n)[i] = in.sequence
		unsafe.Slice(b.WantLogits, n)[i] = in.wantLogits
	}
}

// model is a loaded model. Nothing is freed, since the process ends with the profile.
type model struct {
	*library
	ptr    uintptr
	tokens int // in its vocabulary
}

func (l *library) load(req gguf.Request) (*model, error) {
	p, err := l.defaults("llama_model_default_params")
	if err == nil && req.GPULayers != nil {
		err = p.setGPULayers(*req.GPULayers)
	}
	if err != nil {
		return nil, l.refuse("%v", err)
	}
	l.why() // a backend that found no device has logged so
	m := &model{library: l, ptr: l.loadModel(req.Model, p)}
	if m.ptr == 0 {
		return nil, exit.Errorf(exit.Usage, "llama.cpp cannot load %s: %s; if the file is cut short, "+
			"download it again, and if it is whole, try a newer llama.cpp", req.Model, l.why())
	}
	m.tokens = int(l.vocabSize(l.vocab(m.ptr)))
	if l.hasEncoder(m.ptr) || m.tokens == 0 {
		return nil, errNotGenerative
	}
	return m, nil
}

var errNotGenerative = exit.Errorf(exit.Usage,
	"this model has an encoder or only makes embeddings; name a decoder-only model that generates text")

// prompts makes one for each sequence. Made-up ones differ, so that a mixture of experts routes them apart.
func (m *model) prompts(req gguf.Request) ([][]int32, error) {
	length := req.PromptTokens
	var typed []int32
	if req.Prompt != "" {
		typed = make([]int32, 2*len(req.Prompt)+16)
		length = int(m.tokenize(m.vocab(m.ptr), req.Prompt,
			int32(len(req.Prompt)), typed, int32(len(typed)), true, true))
		if length < 1 {
			return nil, exit.Errorf(exit.Usage,
				"the model makes no tokens of --prompt; use other text, or --prompt-tokens")
		}
	}
	switch need, trained := length+req.OutputTokens, int(m.trainedLength(m.ptr)); {
	case req.Context > 0 && need > req.Context:
		return nil, exit.Errorf(exit.Usage, "the prompt and the output need %d tokens; raise --context from %d",
			need, req.Context)
	case trained > 0 && max(need, req.Context) > trained:
		return nil, exit.Errorf(exit.Usage, "this needs a context of %d tokens, and the model has %d; ask for fewer",
			max(need, req.Context), trained)
	}
	random, prompts := rand.New(rand.NewPCG(1, 1)), make([][]int32, req.Batch)
	for i := range prompts {
		if typed != nil {
			prompts[i] = typed[:length]
			continue
		}
		for range length {
			prompts[i] = append(prompts[i], random.Int32N(int32(m.tokens)))
		}
	}
	return prompts, nil
}

// context makes a context that holds so many tokens in each sequence. The callback may be 0.
func (m *model) context(req gguf.Request, tokens int, callback, pool uintptr) (uintptr, error) {
	size := (tokens + 255) / 256 * 256 * req.Batch // as llama.cpp pads it
	if size > 1<<30 {
		return 0, exit.Errorf(exit.Usage, "a context of %d tokens is too large; ask for fewer, or lower --batch", size)
	}
	p, err := m.defaults("llama_context_default_params")
	if err == nil {
		err = p.setSizes(size, max(req.StepTokens, req.Batch), req.Batch)
	}
	var place int
	if err == nil {
		place, err = p.setCallback(callback)
	}
	if err == nil {
		err = m.setAttention(&p, place, req)
	}
	if err != nil {
		return 0, m.refuse("%v", err)
	}
	ctx := m.newContext(m.ptr, p)
	switch {
	case ctx == 0 && req.KVType != "" && req.KVType != "f16":
		return 0, exit.Errorf(exit.Usage,
			"llama.cpp cannot make a %s KV cache for this model: %s; try another --cache-type", req.KVType, m.why())
	case ctx == 0:
		return 0, exit.Errorf(exit.Usage,
			"llama.cpp cannot make room for %d sequences of %d tokens: %s; ask for fewer, or lower --batch",
			req.Batch, tokens, m.why())
	case int(m.contextSize(ctx)) < size || int(m.stepSize(ctx)) < min(size, req.StepTokens) ||
		int(m.sequences(ctx)) != req.Batch:
		return 0, m.refuse("its context is not the size that we asked for")
	case m.memory(ctx) == 0:
		return 0, errNotGenerative
	}
	m.setThreads(ctx, int32(req.Threads), int32(req.Threads))
	if pool != 0 {
		m.attachPool(ctx, pool, pool)
	}
	return ctx, nil
}

// setAttention sets the cache's type and flash attention. callback is the place of cb_eval.
func (m *model) setAttention(p *params, callback int, req gguf.Request) error {
	flash := req.FlashAttention
	if req.KVType != "" {
		// Every build has these first types, so asking for their names is safe.
		const oldestTypes = 31
		kind := 0
		for kind < oldestTypes && m.typeName(int32(kind)) != req.KVType {
			kind++
		}
		if kind == oldestTypes {
			return fmt.Errorf("it has no type %s", req.KVType)
		}
		p.setCacheType(callback, kind)
		if strings.Contains(req.KVType, "q") { // older builds do not turn it on by themselves
			flash = "on"
		}
	}
	if flash == "" {
		return nil
	}
	_, missing := purego.Dlsym(m.handle, "llama_flash_attn_type_name")
	return p.setFlashAttention(callback, flash == "on", missing == nil)
}

// description gives the file's own name, its true count of parameters, and its architecture and quantization.
// llama.cpp's description guesses the size from the number of layers.
func (m *model) description() (text string, parameters int64) {
	buffer := make([]byte, 256)
	var name string
	if m.metadata(m.ptr, "general.name", buffer, uintptr(len(buffer))) > 0 {
		name = human.Line(unix.ByteSliceToString(buffer)) + ", "
	}
	m.modelDesc(m.ptr, buffer, uintptr(len(buffer)))
	architecture, rest, _ := strings.Cut(unix.ByteSliceToString(buffer), " ")
	parameters = int64(m.parameters(m.ptr))
	size, unit := float64(parameters)/1e6, "M"
	if size >= 1000 {
		size, unit = size/1000, "B"
	}
	return fmt.Sprintf("%s%s%s parameters, %s %s",
		name, human.Number(size), unit, architecture, fileType.FindString(rest)), parameters
}

// fileType is what follows the size in llama.cpp's description.
var fileType = regexp.MustCompile(`\b(all F32|B?F16|[IT]?Q\d|MXFP4|NVFP4).*`)

// run times a pass to its end, on whichever device.
func (m *model) run(ctx uintptr, b batch) (time.Duration, error) {
	began := time.Now()
	status := m.decode(ctx, b)
	m.synchronize(ctx)
	took := time.Since(began)
	if status != 0 {
		return 0, fmt.Errorf("llama.cpp failed to run the model (status %d): %s; try fewer tokens, or a lower --batch",
			status, m.why())
	}
	return took, nil
}

// likeliest is the token that follows the ith input of the last pass.
func (m *model) likeliest(ctx uintptr, i int) (int32, error) {
	first := m.logits(ctx, int32(i))
	if first == nil {
		return 0, errNotGenerative
	}
	logits := unsafe.Slice(first, m.tokens)
	return int32(max(0, slices.Index(logits, slices.Max(logits)))), nil // NaN is never found
}
