//go:build !((linux || darwin) && (amd64 || arm64))

package main

import (
	"fmt"
	"os"

	"github.com/loadtest/loadtest/internal/base/exit"
)

func main() {
	fmt.Fprintln(os.Stderr, "error: loadtest-gguf needs Linux or macOS, on amd64 or arm64")
	os.Exit(exit.Unmeasured)
}
