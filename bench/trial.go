//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/sim/reference"
	"github.com/loadtest/loadtest/pkg/stats"
)

// trial is one run of a client against a fresh server.
type trial struct {
	reference.Truth
	dir      string
	launched time.Time
	cpu      time.Duration
	memory   float64 // MB: the peak of its largest process
	err      error
}

// try runs the command that client returns, in an empty folder, and lets read look at the outcome.
func try(script reference.Script, client func(url, dir string) []string, read func(*trial)) *trial {
	server := must(reference.Start(script, "taskset", "-c", serverCore, binary))
	defer server.Stop()
	t := &trial{dir: must(os.MkdirTemp("", "loadtest-trial"))}
	defer func() { check(os.RemoveAll(t.dir)) }()

	output := must(os.Create(filepath.Join(t.dir, "output")))
	cmd := pinned(client(server.URL, t.dir)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, t.launched = t.dir, output, output, time.Now()
	check(cmd.Start())
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	defer time.AfterFunc(5*time.Minute, kill).Stop()
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-cmd.Process.Pid, &status, 0, &usage)
		if err != nil {
			break
		}
		t.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		t.memory = max(t.memory, float64(usage.Maxrss)*1024/1e6)
		if pid != cmd.Process.Pid {
			continue
		}
		kill() // whatever it left behind
		if status != 0 {
			text := must(os.ReadFile(output.Name()))
			t.err = fmt.Errorf("%s failed:\n%s", cmd, text[max(0, len(text)-2000):])
		}
	}
	check(output.Close())
	t.Truth = must(server.Truth())
	if t.err == nil && read != nil {
		read(t)
	}
	return t
}

// ours is a trial of loadtest.
type ours struct {
	*trial
	level *results.Level
}

// runOurs saves the run as a user's would be. There is no warm-up, so that both sides record the same requests.
func runOurs(script reference.Script, flags string, visit func(*stats.Record)) ours {
	return runBuild(binary, script, flags, visit)
}

func runBuild(program string, script reference.Script, flags string, visit func(*stats.Record)) (o ours) {
	o.trial = try(script, func(url, _ string) []string {
		return append([]string{program, "--url", url, "--warmup", "0", "--out", "run"}, strings.Fields(flags)...)
	}, func(t *trial) {
		saved := must(store.Read(filepath.Join(t.dir, "run")))
		o.level = saved.Levels[0]
		if visit != nil {
			check(saved.Records(visit))
		}
	})
	check(o.err)
	if o.level.Requests.OK != o.Requests {
		check(fmt.Errorf("%s: loadtest counted %d replies and the server %d", flags, o.level.Requests.OK, o.Requests))
	}
	return o
}

func (o ours) errors() (p50, p99, itl float64) {
	return o.errorsOf(*o.level.TTFT.P50, *o.level.TTFT.P99, *o.level.ITL.P50)
}

func (t *trial) errorsOf(ttft50, ttft99, itl50 float64) (p50, p99, itl float64) {
	return ttft50 - t.TTFT50, ttft99 - t.TTFT99, 100 * (itl50/t.ITL50 - 1)
}

func (o ours) warned() float64 {
	if o.level.Warned(results.WarningClientLimited) {
		return 1
	}
	return 0
}

func (t *trial) launch() float64 { return t.FirstContact.Sub(t.launched).Seconds() * 1000 }

// lookup reads a number from the first file that matches, by a path of keys. "0" is a list's first item.
func lookup(glob, path string) float64 {
	files := must(filepath.Glob(glob))
	if len(files) == 0 {
		check(fmt.Errorf("no result at %s", glob))
	}
	var v any
	check(json.NewDecoder(bytes.NewReader(must(os.ReadFile(files[0])))).Decode(&v))
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := v.([]any); ok {
			v = list[0]
		} else {
			fields, _ := v.(map[string]any)
			v = fields[key]
		}
	}
	number, ok := v.(float64)
	if !ok {
		check(fmt.Errorf("%s has no %s", files[0], path))
	}
	return number
}
