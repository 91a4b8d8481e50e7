//go:build (linux || darwin) && (amd64 || arm64)

// Package llama runs a model in the user's own llama.cpp and times it through the eval callback.
//
// The library's structs change from build to build, so nothing is assumed of them that is not checked first.
// Importing this package makes a program dynamically linked; only loadtest-gguf may.
package llama

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
)

// library is the part of llama.h, ggml.h and ggml-backend.h that we call.
type library struct {
	path   string
	handle uintptr

	backendInit   func()
	logSet        func(callback, data uintptr)
	loadModel     func(path string, p params) uintptr
	modelSize     func(model uintptr) uint64
	modelDesc     func(model uintptr, to []byte, size uintptr) int32
	parameters    func(model uintptr) uint64
	metadata      func(model uintptr, key string, to []byte, size uintptr) int32
	trainedLength func(model uintptr) int32
	hasEncoder    func(model uintptr) bool
	vocab         func(model uintptr) uintptr
	vocabSize     func(vocab uintptr) int32
	tokenize      func(vocab uintptr, text string, length int32, to []int32, capacity int32,
		addSpecial, parseSpecial bool) int32

	newContext  func(model uintptr, p params) uintptr
	contextSize func(ctx uintptr) uint32
	stepSize    func(ctx uintptr) uint32
	sequences   func(ctx uintptr) uint32
	setThreads  func(ctx uintptr, decode, prefill int32)
	attachPool  func(ctx, decode, prefill uintptr)
	memory      func(ctx uintptr) uintptr
	clearMemory func(memory uintptr, data bool)
	newBatch    func(tokens, embeddings, sequences int32) batch
	decode      func(ctx uintptr, b batch) int32
	synchronize func(ctx uintptr)
	logits      func(ctx uintptr, i int32) *float32

	tensorName func(*tensor) *byte
	elements   func(*tensor) int64
	bytes      func(*tensor) uintptr
	opDesc     func(*tensor) string
	typeName   func(int32) string

	loadBackends     func()
	loadBackendsFrom func(dir string)
	deviceByType     func(int32) uintptr
	deviceDesc       func(device uintptr) string
	deviceRegistry   func(device uintptr) uintptr
	procAddress      func(registry uintptr, name string) uintptr
	bufferType       func(buffer uintptr) uintptr
	bufferDevice     func(bufferType uintptr) uintptr
	poolDefaults     func(to *[256]uint64, threads int32)

	mu     sync.Mutex
	errors []string
}

// cpuDevice is GGML_BACKEND_DEVICE_TYPE_CPU.
const cpuDevice = 0

// refuse is the error for a library that is not as we expect.
func (l *library) refuse(format string, args ...any) error {
	return exit.Errorf(exit.Usage,
		"cannot use %s safely: %s; name another llama.cpp with --llama-lib (builds 5649 to 9222 are known to work)",
		l.path, fmt.Sprintf(format, args...))
}

func open(path string) (l *library, err error) {
	l = &library{path: path}
	if l.handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL); err != nil {
		return nil, l.refuse("it does not load (%v)", err)
	}
	for _, f := range []struct {
		name string
		to   any
	}{
		{"llama_backend_init", &l.backendInit}, {"llama_log_set", &l.logSet},
		{"llama_model_load_from_file", &l.loadModel},
		{"llama_model_size", &l.modelSize}, {"llama_model_desc", &l.modelDesc},
		{"llama_model_n_params", &l.parameters}, {"llama_model_meta_val_str", &l.metadata},
		{"llama_model_n_ctx_train", &l.trainedLength}, {"llama_model_has_encoder", &l.hasEncoder},
		{"llama_model_get_vocab", &l.vocab}, {"llama_vocab_n_tokens", &l.vocabSize}, {"llama_tokenize", &l.tokenize},
		{"llama_init_from_model", &l.newContext}, {"llama_n_ctx", &l.contextSize}, {"llama_n_ubatch", &l.stepSize},
		{"llama_n_seq_max", &l.sequences}, {"llama_set_n_threads", &l.setThreads},
		{"llama_attach_threadpool", &l.attachPool},
		{"llama_get_memory", &l.memory}, {"llama_memory_clear", &l.clearMemory}, {"llama_batch_init", &l.newBatch},
		{"llama_decode", &l.decode}, {"llama_synchronize", &l.synchronize}, {"llama_get_logits_ith", &l.logits},
		{"ggml_get_name", &l.tensorName}, {"ggml_nelements", &l.elements}, {"ggml_nbytes", &l.bytes},
		{"ggml_op_desc", &l.opDesc}, {"ggml_type_name", &l.typeName},
		{"ggml_backend_load_all", &l.loadBackends}, {"ggml_backend_load_all_from_path", &l.loadBackendsFrom},
		{"ggml_backend_dev_by_type", &l.deviceByType}, {"ggml_backend_dev_description", &l.deviceDesc},
		{"ggml_backend_dev_backend_reg", &l.deviceRegistry}, {"ggml_backend_reg_get_proc_address", &l.procAddress},
		{"ggml_backend_buffer_get_type", &l.bufferType}, {"ggml_backend_buft_get_device", &l.bufferDevice},
		{"ggml_threadpool_params_init", &l.poolDefaults},
	} {
		address, err := purego.Dlsym(l.handle, f.name)
		if err != nil {
			return nil, l.refuse("it has no function %s", f.name)
		}
		purego.RegisterFunc(f.to, address)
	}
	l.logSet(purego.NewCallback(l.log), 0)

	// Some builds keep their backends in plug-ins, beside the library or beside the programs.
	dir := filepath.Dir(path)
	for _, load := range []func(){
		func() { l.loadBackendsFrom(dir) },
		func() { l.loadBackendsFrom(filepath.Join(dir, "..", "bin")) },
		l.loadBackends,
	} {
		if l.deviceByType(cpuDevice) == 0 {
			load()
		}
	}
	if l.deviceByType(cpuDevice) == 0 {
		return nil, l.refuse("it finds no CPU backend, libggml-cpu")
	}
	l.backendInit()
	return l, nil
}

func (l *library) log(level int32, text *byte, _ uintptr) {
	const errorLevel = 4
	if level == errorLevel {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.errors = append(l.errors, unix.BytePtrToString(text))
	}
}

// why returns the first error logged since it was last asked. Later ones only repeat that something failed.
func (l *library) why() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := append(l.errors, "it gives no reason")[0]
	l.errors = nil
	if function, rest, found := strings.Cut(first, ": "); found && !strings.Contains(function, " ") {
		first = rest
	}
	return human.Cut(human.Line(first), 300)
}

// version is as much as the library tells; it does not know its own build number.
func (l *library) version() string {
	address, err := purego.Dlsym(l.handle, "ggml_version")
	if err != nil {
		return "llama.cpp at " + l.path
	}
	var version func() string
	purego.RegisterFunc(&version, address)
	return "llama.cpp with ggml " + version() + " at " + l.path
}

// newPool makes threads that outlive a stop. Without one, a build that lacks OpenMP starts new threads after each.
func (l *library) newPool(threads int) uintptr {
	address := l.procAddress(l.deviceRegistry(l.deviceByType(cpuDevice)), "ggml_threadpool_new")
	if address == 0 {
		return 0
	}
	var create func(*[256]uint64) uintptr
	purego.RegisterFunc(&create, address)
	settings := new([256]uint64)
	l.poolDefaults(settings, int32(threads))
	return create(settings)
}
