//go:build linux

// Command bench measures loadtest's accuracy and cost against a reference server,
// beside whichever other load testers are on PATH. It needs Linux, taskset and two idle cores.
//
//	go run ./bench [-run REGEXP] [-count N]
//
// The manual has the headline figures. CPU and memory include start-up, saving and reports. The command also prints the
// share of the CPU that the hypervisor took, which moves the tails, and most of all that of long-prompts.
//
// Some of the figures need a note:
//
//   - Most of the memory at 10,000 streams is goroutine stacks and live heap.
//   - About 17 MB and 12 ms of the launch go to the libraries for Parquet, xlsx, JSON Schema and the pages, whether or
//     not a run uses them.
//   - The recording proxy is not pinned. On 200 streams it adds 0.37 ms at p50, or 0.62 ms with the long prompts.
//   - The CPU for a batch of 32 vectors of 1,024 dimensions is the difference between 1,100 requests and 100, so that
//     start-up does not count. It includes making the prompts, which vLLM does with a tokenizer.
//   - A run on 1 GB of the SDK's spans, with --sim -n 1, takes about 2 s and 185 MB. The target is to start in 5 s.
//
// # Other tools
//
// vllm-bench is vllm-rs bench serve, and runs straight after each of our runs. The Python tools ran at another time,
// and took 7 to 18 s to launch. Memory is that of the largest process, which flatters the tools that run several. Our
// error in ITL is within the histogram's resolution of 0.1%. The open loop has 4,000 requests. In the closed loop of
// 500 users:
//
//	Tool            Requests  TTFT error p50, ms  p99, ms  CPU, s  Memory, MB
//	loadtest        2,000     0.04                0.03     2.2     63
//	vllm-bench      2,000     0.46                26       3.6     104
//	inference-perf  1,000     1.7                 30       15      411
//	AIPerf          1,000     76                  1,008    19      280
//	GuideLLM        1,000     57                  115      35      956
//
// # Saturation
//
// Each rate is sent three times for 8 s. The limit is CPU: turning the garbage collector off does not raise it.
//
//	Requests/s  Streams  TTFT error p50, ms  p99, ms  CPU over 10.6 s  Runs that warned
//	400         1,057    0.12                0.20     3.3 s            none
//	600         1,633    0.19                0.15     4.3 s            none
//	700         1,931    0.16                0.16     4.8 s            none
//	800         2,195    0.16                1.2      6.1 s            one of three
//
// # Where the CPU goes
//
// The floor takes 1.24 s in the closed loop. By perf, two thirds of our own time is in the kernel: 32% in the ACK that
// each read sends, and 14% in epoll. No function of ours takes over 3%. Delaying the ACKs would save the most, but
// would change the timings of a server that uses Nagle's algorithm. A longer tick would join more chunks.
package main
