//go:build e2e

// Package e2e tests the built binary against real servers. Run it with e2e/run.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

var tools, binaries = os.Getenv("LOADTEST_TOOLS"), ""

func TestMain(m *testing.M) {
	if tools == "" {
		log.Fatal("start this suite with e2e/run")
	}
	var err error
	if binaries, err = os.MkdirTemp("", "loadtest"); err != nil {
		log.Fatal(err)
	}
	if out, err := exec.Command("go", "build", "-o", binaries, "../cmd/...").CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	code := m.Run()
	_ = os.RemoveAll(binaries)
	os.Exit(code)
}

// notInShort marks a test that is slow, or needs more than llama-server and one start of vLLM.
func notInShort(t *testing.T) {
	if testing.Short() {
		t.Skip("needs the tools of a full install")
	}
}

func model(name string) string { return filepath.Join(tools, "models", name+".gguf") }

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// daemon starts a server, and waits until a URL answers.
func daemon(t *testing.T, cmd *exec.Cmd, ready string) {
	launch(t, cmd)
	awaitReady(t, ready)
}

// launch starts a server, and ends it and its children after the test.
func launch(t *testing.T, cmd *exec.Cmd) {
	output, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		_ = output.Close()
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("the server's log ends:\n%s", text[max(0, len(text)-1500):])
		}
	})
}

func awaitReady(t *testing.T, url string) {
	require.Eventually(t, func() bool {
		status, _ := get(url)
		return status == http.StatusOK
	}, 5*time.Minute, 50*time.Millisecond)
}

func get(url string) (status int, body string) {
	resp, err := http.Get(url)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = resp.Body.Close() }()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

func llamaServer(t *testing.T, name string, slots int, more ...string) (url string) {
	port := freePort(t)
	url = "http://127.0.0.1:" + port
	daemon(t, exec.Command(filepath.Join(tools, "llama-9222/bin/llama-server"), append([]string{
		"--host", "127.0.0.1", "--port", port, "--model", model(name), "--threads", "1", "--metrics",
		"--parallel", strconv.Itoa(slots), "--ctx-size", strconv.Itoa(2048 * slots),
	}, more...)...), url+"/health")
	return url
}

// ollama serves one model, under the name of its file.
func ollama(t *testing.T, name string) (url string) {
	notInShort(t)
	home := t.TempDir()
	url = "http://127.0.0.1:" + freePort(t)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(tools, "ollama/bin/ollama"), args...)
		cmd.Env = []string{"HOME=" + home, "OLLAMA_HOST=" + url, "OLLAMA_NO_CLOUD=1", "OLLAMA_CONTEXT_LENGTH=2048"}
		return cmd
	}
	daemon(t, command("serve"), url+"/api/version")
	file := filepath.Join(home, "Modelfile")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "FROM %s\nPARAMETER num_thread 1\n", model(name)), 0o666))
	out, err := command("create", name, "-f", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return url
}

// eachServer runs a test against both servers.
func eachServer(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("llama-server", func(t *testing.T) { test(t, llamaServer(t, "tiny", 2)) })
	t.Run("ollama", func(t *testing.T) { test(t, ollama(t, "tiny")) })
}

// command prepares the binary to run in dir, with url as its default server.
func command(dir, url, line string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(binaries, "loadtest"), strings.Fields(line)...)
	cmd.Dir, cmd.Env = dir, []string{"LOADTEST_URL=" + url, "HOME=" + dir}
	return cmd
}

// commandLimit ends a command that hangs.
const commandLimit = 4 * time.Minute

func finish(t *testing.T, cmd *exec.Cmd, code int) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	require.NoError(t, cmd.Start())
	defer time.AfterFunc(commandLimit, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	require.Equal(t, code, cmd.ProcessState.ExitCode(), "%s\n%s%s", cmd, &out, &errs)
	return out.String(), errs.String()
}

func decode[T any](t *testing.T, cmd *exec.Cmd, code int) *T {
	t.Helper()
	cmd.Args = append(cmd.Args, "--json")
	stdout, _ := finish(t, cmd, code)
	document := new(T)
	require.NoError(t, json.Unmarshal([]byte(stdout), document))
	return document
}

// anyAnswer is decode for a command whose verdict or duration depends on the machine's speed.
func anyAnswer[T any](t *testing.T, cmd *exec.Cmd, codes ...int) (document *T, code int) {
	t.Helper()
	var errs bytes.Buffer
	cmd.Args, cmd.Stderr = append(cmd.Args, "--json"), &errs
	stdout, _ := cmd.Output()
	require.Contains(t, codes, cmd.ProcessState.ExitCode(), "%s\n%s", cmd, &errs)
	document = new(T)
	require.NoError(t, json.Unmarshal(stdout, document))
	return document, cmd.ProcessState.ExitCode()
}

func measure(t *testing.T, url, line string) *results.Run {
	t.Helper()
	return decode[results.Run](t, command(t.TempDir(), url, line), 0)
}

func warnings(l *results.Level) (codes []string) {
	for _, w := range l.Warnings {
		codes = append(codes, string(w.Code))
	}
	return codes
}
