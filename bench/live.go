//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/results/store"
)

// liveView is the open loop with the live view drawn on a terminal, which script(1) provides on the client's core.
func liveView() []figure {
	var o ours
	o.trial = try(standard, func(url, _ string) []string {
		command := fmt.Sprintf("TERM=xterm %s --url %s --warmup 0 --out run --rate %d -n %d --slo 'ttft<1s'",
			binary, url, openRate, openRequests)
		return []string{"script", "-qec", command, "screen"}
	}, func(t *trial) {
		o.level = must(store.Read(filepath.Join(t.dir, "run"))).Levels[0]
		if !strings.Contains(string(must(os.ReadFile(filepath.Join(t.dir, "screen")))), "█") {
			log.Fatal("the live view was not drawn")
		}
	})
	check(o.err)
	p50, p99, itl := o.errors()
	return []figure{
		within("TTFT p50 error, ms", p50, 0.5), within("TTFT p99 error, ms", p99, 2), within("ITL error, %", itl, 0.5),
	}
}
