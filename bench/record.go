//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/sim/reference"
)

// proxied is a run of ours through loadtest record. Its cpu and memory are the proxy's.
func proxied(script reference.Script, flags string) (o ours) {
	// The proxy is not pinned: it shares both cores with the client and the server.
	proxy := exec.Command(binary, "record", "--listen", "0")
	proxy.Stderr, proxy.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out := bufio.NewReader(must(proxy.StdoutPipe()))
	o.trial = try(script, func(url, dir string) []string {
		proxy.Args = append(proxy.Args, "--url", url, "--out", filepath.Join(dir, "recording.jsonl"))
		check(proxy.Start())
		address := strings.TrimSpace(strings.TrimPrefix(must(out.ReadString('\n')), "recording at "))
		return append([]string{binary, "--url", address, "--warmup", "0", "--out", "run"}, strings.Fields(flags)...)
	}, func(t *trial) {
		o.level = must(store.Read(filepath.Join(t.dir, "run"))).Levels[0]
		check(proxy.Process.Signal(os.Interrupt))
		said := must(io.ReadAll(out))
		check(proxy.Wait())
		lines := bytes.Count(must(os.ReadFile(filepath.Join(t.dir, "recording.jsonl"))), []byte("\n"))
		if lines <= t.Requests || o.level.Requests.OK != t.Requests {
			check(fmt.Errorf("of %d requests, %d came through the proxy:\n%s", t.Requests, o.level.Requests.OK, said))
		}
		usage := proxy.ProcessState.SysUsage().(*syscall.Rusage)
		t.cpu, t.memory = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), float64(usage.Maxrss)*1024/1e6
	})
	check(o.err)
	return o
}

// proxyDelay holds a run through the proxy against the same run without it.
func proxyDelay(promptTokens int) func() []figure {
	flags := fmt.Sprint("-c 200 -n 1600 --stagger 2600ms --prompt-tokens ", promptTokens)
	return func() []figure {
		direct50, direct99, _ := runOurs(standard, flags, nil).errors()
		o := proxied(standard, flags)
		p50, p99, itl := o.errors()
		return []figure{
			plainly("added to TTFT p50, ms", p50-direct50), within("added to TTFT p99, ms", p99-direct99, 1),
			plainly("ITL error, %", itl), plainly("the proxy's CPU, s", o.cpu.Seconds()),
			plainly("its memory, MB", o.memory),
		}
	}
}

func proxyMemory() []figure {
	run := func(n int) float64 {
		return proxied(reference.Script{}, fmt.Sprint("-c 200 --max-rate 2000/s --output-tokens 2 -n ", n)).memory
	}
	few, many := run(100_000), run(300_000)
	return []figure{
		plainly("memory at 100,000 requests, MB", few), plainly("memory at 300,000, MB", many),
		within("ratio", many/few, 1.25),
	}
}
