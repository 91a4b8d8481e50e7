//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// liveSessions keeps agents alive whose prompts are about 100,000 tokens, with Weka's median pause.
func liveSessions() []figure {
	const files, alive = 700, 500
	dir := must(os.MkdirTemp("", "loadtest-sessions"))
	defer func() { check(os.RemoveAll(dir)) }()
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range files {
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("trace_%04d.json", i)), wekaSession(rng), 0o666))
	}
	o := runOurs(standard, fmt.Sprintf("--trace %s --sessions %d -d 40s", dir, alive), nil)
	p50, p99, _ := o.errors()
	return []figure{
		plainly("requests", float64(o.Requests)), plainly("prompt tokens", *o.level.Lengths.Prompt.Mean),
		plainly("TTFT p50 error, ms", p50), within("TTFT p99 error, ms", p99, 2),
		within("memory, MB", o.memory, 300), plainly("CPU, s", o.cpu.Seconds()),
		within("launch to first contact, ms", o.launch(), 5000),
	}
}

func wekaSession(rng *rand.Rand) []byte {
	const steps, first, added, reply, block, pauseSeconds = 40, 80_000, 1000, 128, 64, 10
	var requests []map[string]any
	var ids []int
	at := 0.0
	for step := range steps {
		prompt, pause := first+step*added, pauseSeconds*rng.ExpFloat64()
		for len(ids) < prompt/block {
			ids = append(ids, len(ids))
		}
		at += pause + 1
		requests = append(requests, map[string]any{
			"t": at, "type": "s", "in": prompt, "out": reply, "hash_ids": ids, "api_time": 1, "think_time": pause,
		})
	}
	return must(json.Marshal(map[string]any{"block_size": block, "hash_id_scope": "local", "requests": requests}))
}
