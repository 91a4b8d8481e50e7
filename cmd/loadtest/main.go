// Command loadtest measures LLM inference servers under load.
package main

import (
	"os"
	"runtime/debug"

	"github.com/loadtest/loadtest/internal/cli"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // open streams are most of the heap, and chunks leave no garbage
	}
	app := cli.App{Stdout: cli.Outlast(os.Stdout), Stderr: cli.Outlast(os.Stderr), Getenv: os.Getenv}
	os.Exit(app.Run(cli.Interruptible(), os.Args[1:]))
}
