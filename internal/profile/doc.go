// Package profile is the document that says where inside a model the time and memory go, and the arithmetic behind it.
//
// A module's time is its own, without that of the modules it calls, so the rows of a phase never overlap.
// What was not measured is null.
//
// A pass's phase is decided once, for every module in it. The first output token comes out of prefill, and the warm-up
// is left out. What is not attributed is the engine's preparation of a pass, the model's own code between its layers,
// the profiler, and kernels of no known module. A tied tensor counts once in the weights.
//
// An outlier is judged by its fastest call, and its excess must be 0.5% of the phase. On the wall clock it needs three
// calls. On a CPU, a plain read of 256 MiB by as many threads as the model has gives the machine's limit. A module that
// reads its weights at 70% of that speed is bound by memory, and one under 50% by compute. The CPU is contended if
// other work or the hypervisor took over 5% of the time that the model wanted.
//
// # Collectors
//
// GGUF modules are timed through llama.cpp's eval callback, which stops the graph after each one. To measure the
// overhead of that, every pass also runs in a second context without it. Decoding is greedy and never stops early,
// prompts are read one at a time and have no chat template, and a quantized cache turns flash attention on. A library
// whose structs are not recognised, or whose callback stays silent, is refused. The tests run conda-forge's builds
// 5649, 8646 and 9222.
//
// In a trace, phases come from vLLM's and SGLang's step annotations. torch names a module by its class and a counter,
// while the Python package gives real names. That package reads the clock around each module on a CPU, uses
// torch.profiler on CUDA, and waits around every module on MPS. It reads the KV cache from past_key_values, unless that
// is quantized, and takes a pass that finds it empty for prefill.
//
// # Measurements
//
// The model is SmolLM2-135M-Instruct, with 128 prompt tokens and 32 output tokens, on a shared 2-core AMD EPYC VM. For
// GGUF at Q8_0, the figures are medians of five runs, or of three in the last two rows.
//
//	llama.cpp                        Attributed  In prefill  In decode  Overhead
//	9222                             98.8%       99.5%       98.4%      1.03 (1.02 to 1.04)
//	8646                             98.8%       99.6%       98.4%      1.03 (1.02 to 1.04)
//	5649                             97.7%       99.7%       95.9%      1.05 (1.04 to 1.06)
//	9222, two threads                98.0%       99.4%       97.5%      1.12 (1.11 to 1.15)
//	9222, e2e's tiny model of 11 MB  96.2%       96.7%       96.2%      1.05 (1.05 to 1.07)
//
// The runs of the last three rows warned cpu_contended, for 5 to 15% of the time.
//
// Preparing a pass weighs more in a tiny model, and in an old build, which makes its graph anew for every token.
//
// PyTorch runs in float32, for nine rounds in shuffled order, against the wall time of the whole generate call. We
// attribute 94.9 to 95.3% of it, at an overhead of 0.94 to 1.11. glasstrace 1.0 times only Linear and LayerNorm, and
// attributes 77.8% (76.3 to 79.4), at an overhead of 1.03 (0.98 to 1.15). Neither overhead can be told from 1 on that
// machine.
//
// A gzipped trace of 1.2 GB, made of one real prefill step of SGLang 80 times over, is read in 10 s and 25 MiB. A file
// over the limit took 550 MiB before it was refused.
//
// # Never run
//
// The CUDA recorder is tested only with torch.profiler on a CPU, and its four tests for a device have never run. The
// GPU traces are of BERT on an H100 and of Qwen3-8B in SGLang on an MI300X. A trace of real vLLM was read only from a
// CPU, and no trace was recorded from SGLang. loadtest-gguf has run only on Linux on amd64.
package profile
