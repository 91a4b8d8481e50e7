//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A peer is another load tester, set up to do the least work that it can:
// no display, no extra telemetry, and the server's token counts where it can use them.
type peer struct {
	program string
	// command builds the command line for an open or a closed loop.
	command func(url, dir string, open bool) string
	// result is the file with its figures, and the paths of TTFT p50, TTFT p99 and ITL p50 in it.
	result string
	paths  [3]string
	toMs   float64
}

func either(open bool, ifOpen, ifClosed string) string {
	if open {
		return fmt.Sprintf(ifOpen, openRate, openRequests)
	}
	return fmt.Sprintf(ifClosed, streams, closedRequests)
}

var peers = []peer{
	{
		"vllm-bench",
		func(url, _ string, open bool) string {
			return "--backend openai-chat --base-url " + url + " --model reference --tokenizer " + *tokenizer +
				" --dataset-name random --random-input-len 128 --random-output-len 128 --disable-tqdm --num-warmups 0" +
				" --ready-check-timeout-sec 0 --save-result --result-filename result.json " +
				either(open, "--request-rate %d --num-prompts %d", "--max-concurrency %d --num-prompts %d")
		},
		"result.json", [3]string{"median_ttft_ms", "p99_ttft_ms", "median_tpot_ms"}, 1,
	},
	{
		"aiperf",
		func(url, _ string, open bool) string {
			return "profile --url " + url + " --model reference --tokenizer " + *tokenizer +
				" --endpoint-type chat --streaming" +
				" --isl 128 --osl 128 --use-server-token-count --ui-type none --no-gpu-telemetry --no-server-metrics" +
				" --export-level summary --workers-max 1 --record-processors 1 --artifact-dir out " +
				either(open, "--request-rate %d --request-count %d", "--concurrency %d --request-count %d")
		},
		"out/profile_export_aiperf.json",
		[3]string{"time_to_first_token.p50", "time_to_first_token.p99", "inter_token_latency.p50"}, 1,
	},
	{
		"guidellm",
		func(url, _ string, open bool) string {
			for name, value := range map[string]string{
				"GUIDELLM__MAX_WORKER_PROCESSES": "1", "GUIDELLM__MAX_CONCURRENCY": "4096",
			} {
				check(os.Setenv(name, value))
			}
			return "run --backend kind=openai_http,model=reference,target=" + url +
				" --tokenizer kind=huggingface_auto,model=" + *tokenizer +
				" --data kind=synthetic_text,prompt_tokens=128,output_tokens=128 --disable-console" +
				" --output kind=json,path=result.json" +
				" --metrics kind=generative,sample_size=0 " +
				either(open, "--profile kind=poisson,rate=%d --constraint kind=max_requests,count=%d",
					"--profile kind=concurrent,streams=%d --constraint kind=max_requests,count=%d")
		},
		"result.json", [3]string{
			"benchmarks.0.metrics.time_to_first_token_ms.successful.percentiles.p50",
			"benchmarks.0.metrics.time_to_first_token_ms.successful.percentiles.p99",
			"benchmarks.0.metrics.inter_token_latency_ms.successful.percentiles.p50",
		}, 1,
	},
	{
		"inference-perf",
		func(url, dir string, open bool) string {
			load := fmt.Sprintf("type: concurrent, stages: [{concurrency_level: %d, num_requests: %d}]",
				streams, closedRequests)
			if open {
				load = fmt.Sprintf("type: poisson, stages: [{rate: %d, duration: %d}]", openRate, openRequests/openRate)
			}
			const fixed = "{min: 128, max: 128, mean: 128, std_dev: 0, total_count: 5000}"
			check(os.WriteFile(filepath.Join(dir, "config.yml"), fmt.Appendf(nil, `
load: {%s, num_workers: 1, worker_max_concurrency: 4096, worker_max_tcp_connections: 4096}
api: {type: completion, streaming: true}
server: {type: vllm, model_name: reference, base_url: %q}
tokenizer: {pretrained_model_name_or_path: %q}
data: {type: random, input_distribution: %s, output_distribution: %[4]s}
report: {request_lifecycle: {summary: true, per_stage: false, per_request: false, use_server_output_tokens: true}}
storage: {local_storage: {path: out}}
`, load, url, *tokenizer, fixed), 0o666))
			return "--config_file config.yml"
		},
		"out/summary_lifecycle_metrics.json", [3]string{
			"successes.latency.time_to_first_token.median", "successes.latency.time_to_first_token.p99",
			"successes.latency.time_per_output_token.median",
		}, 1000,
	},
}

func peerBenchmarks() (list []benchmark) {
	for _, p := range peers {
		if _, err := exec.LookPath(p.program); err != nil {
			fmt.Println(p.program, "is not on PATH, and is left out")
			continue
		}
		list = append(list,
			benchmark{p.program + "/open", func() []figure { return p.run(true) }},
			benchmark{p.program + "/closed", func() []figure { return p.run(false) }})
	}
	return list
}

func (p peer) run(open bool) (figures []figure) {
	t := try(standard, func(url, dir string) []string {
		return strings.Fields(p.program + " " + p.command(url, dir, open))
	}, func(t *trial) {
		read := func(i int) float64 { return p.toMs * lookup(filepath.Join(t.dir, p.result), p.paths[i]) }
		p50, p99, itl := t.errorsOf(read(0), read(1), read(2))
		figures = []figure{
			plainly("TTFT p50 error, ms", p50), plainly("TTFT p99 error, ms", p99), plainly("ITL error, %", itl),
			plainly("rate delivered, /s", t.Rate), plainly("requests", float64(t.Requests)),
			plainly("tokens", float64(t.Tokens)),
			plainly("launch to first contact, ms", t.launch()), plainly("CPU, s", t.cpu.Seconds()),
			plainly("memory, MB", t.memory),
		}
	})
	if t.err != nil {
		fmt.Println(t.err)
	}
	return figures
}
