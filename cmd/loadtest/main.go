// Command loadtest measures LLM inference servers under load.
package main

import (
	"os"

	"github.com/loadtest/loadtest/internal/cli"
)

func main() {
	app := cli.App{Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}
	os.Exit(app.Run(cli.Interruptible(), os.Args[1:]))
}
