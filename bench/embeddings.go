//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/sim/reference"
)

// Embeddings are of 1,024 dimensions, in batches of 32 texts of 128 tokens, from 8 users.
const fewBatches, manyBatches = 100, 1100

// cpuPerBatch is in milliseconds. It takes the difference of two runs,
// so that a slow start does not count against a tool.
func cpuPerBatch(command func(url string, requests int) string) float64 {
	run := func(requests int) time.Duration {
		t := try(reference.Script{TTFT: standard.TTFT}, func(url, _ string) []string {
			return strings.Fields(command(url, requests))
		}, nil)
		check(t.err)
		if t.Requests < requests || t.Requests > requests+1 { // one may be a trial before the run
			check(fmt.Errorf("the server counted %d batches of %d", t.Requests, requests))
		}
		return t.cpu
	}
	return (run(manyBatches) - run(fewBatches)).Seconds() * 1000 / (manyBatches - fewBatches)
}

func embeddings() []figure {
	ours := cpuPerBatch(func(url string, requests int) string {
		return fmt.Sprintf("%s --url %s --api embeddings --batch-size 32 --prompt-tokens 128 -c 8 -n %d --warmup 0",
			binary, url, requests)
	})
	figures := []figure{plainly("CPU for a request, ms", ours)}
	if _, err := exec.LookPath("vllm"); err != nil {
		fmt.Println("  vllm is not on PATH, and is left out")
		return figures
	}
	theirs := cpuPerBatch(func(url string, requests int) string {
		return fmt.Sprintf("vllm bench serve --backend openai-embeddings --base-url %s --endpoint /v1/embeddings "+
			"--model reference --tokenizer %s"+
			" --dataset-name random --random-input-len 128 --random-batch-size 32 --num-prompts %d --max-concurrency 8"+
			" --disable-tqdm --num-warmups 0 --ready-check-timeout-sec 0", url, *tokenizer, 32*requests)
	})
	return append(figures, plainly("that of vllm bench serve, ms", theirs), within("ours over theirs", ours/theirs, 1))
}
