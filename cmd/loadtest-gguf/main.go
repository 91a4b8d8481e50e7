//go:build (linux || darwin) && (amd64 || arm64)

// Command loadtest-gguf runs a model in llama.cpp for loadtest profile. It is a program of its own so that
// loadtest stays static and outlives a fault in C.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/profile/gguf"
	"github.com/loadtest/loadtest/internal/profile/llama"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != "collect" {
		fmt.Fprintln(os.Stderr, "loadtest-gguf is started by loadtest; "+
			"keep it beside loadtest or on PATH, and run loadtest profile --model FILE")
		os.Exit(exit.Usage)
	}
	// The library may print, so replies get a descriptor of their own.
	private, err := unix.Dup(unix.Stdout)
	if err == nil {
		err = unix.Dup2(unix.Stderr, unix.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(exit.Unmeasured)
	}
	replies := json.NewEncoder(os.NewFile(uintptr(private), "replies"))
	send := func(r gguf.Reply) {
		if err := replies.Encode(r); err != nil {
			fmt.Fprintln(os.Stderr, "error:", err)
			os.Exit(exit.Unmeasured)
		}
	}
	p, err := collect(os.Stdin, func(text string) { send(gguf.Reply{Say: text}) })
	if err != nil {
		send(gguf.Reply{Error: err.Error(), Code: exit.Code(err)})
		os.Exit(exit.Code(err))
	}
	send(gguf.Reply{Profile: p})
}

func collect(in io.Reader, say func(string)) (*profile.Profile, error) {
	var req gguf.Request
	if err := json.NewDecoder(in).Decode(&req); err != nil || req.Protocol != gguf.Protocol {
		return nil, fmt.Errorf("%s is from another version of loadtest; install the two together", os.Args[0])
	}
	return llama.Collect(req, say)
}
