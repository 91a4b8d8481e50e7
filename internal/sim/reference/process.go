package reference

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
)

// Main is the server's process: it prints its URL, and serves until its input is closed.
func Main(script Script, stdin io.Reader, stdout io.Writer) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go serve(l, script)
	scheme := "http"
	if script.TLS {
		scheme = "https"
	}
	_, _ = fmt.Fprintf(stdout, "%s://%s\n", scheme, l.Addr())
	_, _ = io.Copy(io.Discard, stdin)
	return l.Close()
}

// Process is the server in a process of its own, so that it does not share the client's scheduler.
type Process struct {
	URL   string
	cmd   *exec.Cmd
	stdin io.Closer
}

// Start runs the server. command ends with the path of loadtest.
func Start(script Script, command ...string) (*Process, error) {
	args := append(command[1:len(command):len(command)], "reference", "--ttft", script.TTFT.String(), "--gap",
		script.Gap.String(), fmt.Sprint("--tls=", script.TLS))
	p := &Process{cmd: exec.Command(command[0], args...)}
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		p.stdin, err = p.cmd.StdinPipe()
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the reference server: %w", err)
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("the reference server did not start: %w", err)
	}
	p.URL = strings.TrimSpace(line)
	return p, nil
}

// Truth takes the server's record, and starts a new one.
func (p *Process) Truth() (t Truth, err error) {
	// The certificate is not checked, since the server is our own process.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	resp, err := (&http.Client{Transport: transport}).Get(p.URL + "/truth")
	if err != nil {
		return t, err
	}
	defer func() { _ = resp.Body.Close() }()
	err = json.NewDecoder(resp.Body).Decode(&t)
	return t, err
}

// Stop ends the process.
func (p *Process) Stop() {
	_ = p.stdin.Close()
	_ = p.cmd.Wait()
}
