package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/live/record"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
)

type recordOptions struct {
	out, address string
	server       target.Options
	noTokenize   bool
	file         workload.FileOptions
}

func (a *App) recordCommand() *cobra.Command {
	var o recordOptions
	cmd := &cobra.Command{
		Use:   "record [LOG]",
		Short: "Record your own traffic, without its text",
		Long: "Record an application's calls for --trace: as a proxy until interrupted, or from\n" +
			"a gateway's log or OpenTelemetry spans. The file has times, lengths and what\n" +
			"follows what. It has no text, name, key or id.",
		Example: `  loadtest record --listen 127.0.0.1:9000 --url llm:8000 --out monday.jsonl
  loadtest record gateway.jsonl --out monday.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("record reads one log; for several, name their folder, or a pattern in quotes")
			}
			return nil
		},
		RunE: a.action(func(cmd *cobra.Command, logs []string) error {
			if o.out == "" || o.out == "-" || o.out == "/dev/stdout" {
				return exit.Errorf(exit.Usage, "name a new file for the recording, as in --out monday.jsonl")
			}
			err := refuseIdle(cmd,
				scenario.Idle{Names: "listen url ca-cert insecure no-tokenize", When: len(logs) > 0,
					Why: "is for the proxy, and a log is read without one; leave out either"},
				scenario.Idle{Names: "map time-unit block-size encoding media-dir", When: len(logs) == 0,
					Why: "says how to read a log; name one, or leave it out"})
			if err != nil {
				return err
			} else if len(logs) > 0 {
				return a.recordLog(cmd.Context(), logs[0], o)
			}
			return a.recordAsProxy(cmd, o)
		}),
	}
	out := scenario.NewFlags("Output")
	out.StringVar(&o.out, "out", "", "write the recording to this new `FILE`")
	proxy := scenario.NewFlags("Proxy")
	proxy.StringVar(&o.address, "listen", "127.0.0.1:9000",
		"the `ADDRESS` or port to listen on; port 0 picks a free one")
	proxy.StringVar(&o.server.URL, "url", "", "the server's `URL` (default: LOADTEST_URL, else Ollama's address)")
	proxy.StringVar(&o.server.CACert, "ca-cert", "", "trust the certificates in this PEM `FILE`")
	proxy.BoolVar(&o.server.Insecure, "insecure", false, "do not check the server's certificate")
	proxy.BoolVar(&o.noTokenize, "no-tokenize", false,
		"estimate the lengths of calls without usage, and do not ask vLLM's or SGLang's /tokenize")
	reading := scenario.NewFlags("Log")
	scenario.AddReadingFlags(reading, &o.file)
	addFlags(cmd, out, proxy, reading)
	return cmd
}

func (a *App) recordLog(ctx context.Context, path string, o recordOptions) error {
	if info, err := os.Stat(o.out); err == nil && info.Mode().IsRegular() {
		return errTaken(o.out)
	} else if err := disk.Reserve("out", o.out); err != nil {
		return errUnwritable(err)
	}
	var summary record.Summary
	var found workload.FileInfo
	err := disk.Replace(o.out, func(w io.Writer) (err error) {
		summary, found, err = record.FromLog(ctx, w, path, o.file)
		return exit.With(exit.Usage, err)
	})
	if _, unwritten := errors.AsType[*disk.WriteError](err); unwritten {
		return fmt.Errorf("cannot write %w; make room, or name another --out", err)
	} else if err != nil {
		return err
	}
	for _, notice := range found.Notices {
		if notice.Code != results.WarningUnusedFields { // to leave them out is what a recording is for
			document.Warn(a.Stderr, string(notice.Code), a.gate.Text(notice.Message), false)
		}
	}
	if !found.HasStarts {
		a.warn("The file does not say when its sessions start. Replay with --sessions.")
	}
	return a.showRecording(summary, o.out, "URL", found.Summary)
}

func (a *App) recordAsProxy(cmd *cobra.Command, o recordOptions) error {
	t, err := a.serverBehindProxy(cmd, o.server)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	server := record.NewServer(t)
	l, err := listen(o.address)
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	if server.IsAt(l) {
		return exit.Errorf(exit.Usage, "--url %s is the proxy's own address; name the server there", t)
	}
	out, err := disk.NewJournal(o.out)
	if errors.Is(err, fs.ErrExist) {
		return errTaken(o.out)
	} else if err != nil {
		return errUnwritable(err)
	}
	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		a.warn("Others can reach the server here, and keys come unencrypted. Listen on 127.0.0.1.")
	}
	_, _ = fmt.Fprintf(a.Stdout, "recording at http://%s\n", l.Addr())
	_, _ = fmt.Fprintf(a.Stdout, "Point the application there, in place of %s. Ctrl-C ends it.\n", t)
	a.endsBySignal = true
	summary, err := record.Serve(cmd.Context(), l, record.Options{
		Server: server, Out: out, NoTokenize: o.noTokenize, Warn: a.warn,
	})
	_, _ = fmt.Fprintln(a.Stdout)
	if _, unwritten := errors.AsType[*disk.WriteError](err); unwritten {
		return fmt.Errorf("%s passed, and the recording is incomplete: %w; make room, or name another --out",
			human.Counted(summary.Requests, "request"), err)
	}
	return cmp.Or(err, a.showRecording(summary, o.out, t.String(), ""))
}

// serverBehindProxy refuses what may be a credential, which the proxy would lend to whoever calls it.
func (a *App) serverBehindProxy(cmd *cobra.Command, o target.Options) (*target.Target, error) {
	o.Gate, o.NamedBy = a.gate, "the application"
	t, err := target.New(o, a.Getenv, a.Dial)
	if err != nil {
		return nil, err
	}
	if t.HasUserOrQuery() {
		return nil, errors.New("--url has a user or a query, and the proxy adds neither; have the application send it")
	}
	return t, refuseIdle(cmd,
		scenario.Idle{Names: "ca-cert", When: o.Insecure,
			Why: "has no effect with --insecure, which checks no certificate; leave out one"},
		scenario.Idle{Names: "insecure ca-cert", When: !strings.HasPrefix(t.String(), "https:"),
			Why: "has no effect on plain HTTP; leave it out, or start the URL with https://"})
}

func errTaken(path string) error {
	return exit.Errorf(exit.Usage, "--out %q exists, and is never written over; name another, or remove it", path)
}

func errUnwritable(err error) error {
	return exit.Errorf(exit.Usage, "cannot write %w; name another --out", err)
}

func (a *App) showRecording(s record.Summary, path, url, source string) error {
	var p document.Terminal
	if s.Requests == 0 {
		p.Text("Recorded nothing: no call of a model was answered through the proxy.")
	} else {
		p.Text("Recorded %s in %s, over %s, to %s.", human.Counted(s.Requests, "request"),
			human.Counted(s.Sessions, "session"), roughly(s.To-s.From), path)
		p.Blank()
		p.Field("Read", source)
		p.Field("Tokens", fmt.Sprintf("%s in prompts, %s in replies", human.Count(s.Prompt), human.Count(s.Output)))
	}
	some := func(n int, phrase string) string { return human.When(n > 0, phrase, human.Count(n)) }
	if s.Estimated > 0 {
		p.Field("Estimates", "The lengths of "+human.Counted(s.Estimated, "request")+" are only estimates, "+
			"since no server's count was to be had. For exact ones, "+
			"have the application ask for usage (stream_options.include_usage).")
	}
	p.Field("Cancelled", some(s.Cancelled, "%s in mid-reply, recorded as far as they got"))
	p.Field("Left out", human.Join(", ", some(s.Failed, "%s that failed"),
		some(s.Unanswered, "%s cancelled before any output"), some(s.Unreadable, "%s that could not be read"),
		some(s.Dropped, "%s too large, or while the recording was behind")))
	if s.Requests > 0 {
		p.Command("Replay", human.Command([]string{"loadtest", "--url", url, "--trace", path}))
	}
	return p.Print(a.Stdout)
}

func roughly(d time.Duration) time.Duration {
	if d < time.Minute {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}
