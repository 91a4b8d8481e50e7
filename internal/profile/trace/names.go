package trace

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/profile"
)

const (
	modulePrefix = "nn.Module: "
	// The Python package follows these with an index into its notes.
	notedModule = "loadtest.module:"
	notedPass   = "loadtest.pass:"
)

func mayBeOurs(name []byte) bool {
	return bytes.HasPrefix(name, []byte("loadtest.")) ||
		bytes.HasPrefix(name, []byte("execute_")) || bytes.HasPrefix(name, []byte("step["))
}

// step is what an annotation says of a pass. Tokens is 0 if it does not say.
type step struct {
	phase  string
	tokens int
}

var (
	// Requests and tokens: execute_context_2(6144)_generation_3(3), or execute_9_context_1(sq8sk8…)_generation_1(sq1…).
	vllmStep = regexp.MustCompile(
		`^execute_(?:\d+_)?context_(\d{1,9})(?:\((?:sq)?(\d{1,9})[^)]*\))?_generation_(\d{1,9})(?:\((?:sq)?(\d{1,9}))?`)
	// step[DECODE bs=32], step[EXTEND bs=15 toks=15360]
	sglangStep = regexp.MustCompile(`^step\[(\w+) bs=(\d{1,9})(?: toks=(\d{1,9}))?`)
)

func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// serverStep reads vLLM's and SGLang's annotations. A step without requests is none.
func serverStep(name string) (step, bool) {
	m := vllmStep.FindStringSubmatch(name)
	if m != nil {
		s, prompts, replies := step{profile.Mixed, number(m[2]) + number(m[4])}, number(m[1]), number(m[3])
		if replies == 0 {
			s.phase = profile.Prefill
		} else if prompts == 0 {
			s.phase = profile.Decode
		}
		return s, prompts+replies > 0
	}
	m = sglangStep.FindStringSubmatch(name)
	if m == nil {
		return step{}, false
	}
	switch m[1] {
	case "EXTEND", "SPLIT_PREFILL":
		return step{profile.Prefill, number(m[3])}, true
	case "DECODE":
		return step{profile.Decode, number(m[2])}, true
	case "TARGET_VERIFY", "VERIFY": // how many of the drafted tokens were kept is not in the trace
		return step{profile.Decode, 0}, true
	case "MIXED":
		return step{profile.Mixed, number(m[3])}, true
	}
	return step{profile.Unknown, 0}, true
}

type rule struct {
	kind    string
	pattern *regexp.Regexp
}

func match(rules []rule, text string) (string, bool) {
	for _, r := range rules {
		if r.pattern.MatchString(text) {
			return r.kind, true
		}
	}
	return profile.Other, false
}

var (
	// A wrapper's class is named after the model, as in GPT2LMHeadModel and Qwen3MoeDecoderLayer, so it says nothing.
	wrapperClass = regexp.MustCompile(`(Model|DecoderLayer|For[A-Z]\w+)$`)
	modelClass   = regexp.MustCompile(`(Model|For[A-Z]\w+)$`)
	// headOwner holds the output head as a bare Linear, which a trace gives no other name.
	headOwner  = regexp.MustCompile(`(ForCausalLM|LMHeadModel)$`)
	layerClass = regexp.MustCompile(`(Layer|Block)$`)
	// These see a module as "attribute Class". Both are often led by the model's name, so the ends count most.
	moduleRules = []rule{
		{profile.Head, regexp.MustCompile(`(?i)lm_?head|LogitsProcessor|PredictionHead|^embed_out `)},
		{profile.Norm, regexp.MustCompile(`(?i)norm\w*( |$)|^ln_`)},
		{profile.Attention, regexp.MustCompile(`(?i)attn|attention|rotary`)},
		{profile.Embedding, regexp.MustCompile(`(?i)embed`)},
		{
			profile.MLP,
			regexp.MustCompile(`(?i)mlp|ffn|feed_?forward|moe|expert|intermediate|LayerFF$|BertOutput$|^fc\d `),
		},
	}
	kernelRules = []rule{
		{
			profile.Attention, regexp.MustCompile(
				`(?i)attention|attn|fmha|flash_fwd|rotary|rope_|kv_?cache|reshape_and_cache|WithPagedKV`),
		},
		{profile.Norm, regexp.MustCompile(`(?i)(rms|layer)_?norm`)},
		{profile.MLP, regexp.MustCompile(`(?i)_and_mul|moe|silu|gelu`)},
		{profile.Matmul, regexp.MustCompile(`(?i)gemm|gemv|matmul|Cijk_|nvjet|marlin`)},
	}
)

// kindOf takes the kind from the module itself, or else from the module that holds it. Either may be unknown.
func kindOf(attribute, class, outer string) string {
	if wrapperClass.MatchString(class) {
		class = ""
	}
	if kind, ok := match(moduleRules, attribute+" "+class); ok && outer != profile.Head {
		return kind
	}
	if outer == "" {
		return profile.Other
	}
	return outer
}

// dottedLayer is the first number in a path such as model.layers.3.mlp.experts.5.
func dottedLayer(name string) *int {
	parts := strings.Split(name, ".")
	i := slices.IndexFunc(parts, func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" })
	if i < 0 {
		return nil
	}
	return new(number(parts[i]))
}

func kernelPart(name string) profile.Part {
	kind, _ := match(kernelRules, name)
	return profile.Part{Name: strings.TrimPrefix(name, "void "), Type: profile.Kernel, Kind: kind}
}
