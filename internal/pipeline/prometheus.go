package pipeline

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/report/exports"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// servePrometheus serves the live figures, if that was asked for, until stop is called.
func (o *Output) servePrometheus() (stop func(), err error) {
	if o.listen == "" {
		return func() {}, nil
	}
	address := o.listen
	if !strings.Contains(address, ":") { // a bare port stays on loopback
		address = "127.0.0.1:" + address
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, exit.Errorf(exit.Usage,
			"--prometheus-listen: cannot listen on %q (%w); try 127.0.0.1:9464, or :9464 for every interface",
			o.listen, err)
	}
	o.exporter = exports.NewPrometheus()
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", o.exporter.Handler())
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends only when it is closed
	if !o.Quiet {
		var line document.Terminal
		line.Text("serving Prometheus metrics at http://%s/metrics", listener.Addr())
		_ = line.Print(o.Stderr)
	}
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

// observeProgress makes a run's progress reach Prometheus too.
func (o *Output) observeProgress(env *level.Env, label string) {
	if o.exporter == nil {
		return
	}
	o.exporter.EndRun()
	show := env.Progress
	env.Progress = func(p results.Progress) {
		o.exporter.Show(label, p)
		if show != nil {
			show(p)
		}
	}
}

// observeRecords does the same for its records. next may be nil.
func (o *Output) observeRecords(run *results.Run, next func(*stats.Record)) func(*stats.Record) {
	if o.exporter == nil {
		return next
	}
	count := o.exporter.Watch(run)
	return func(r *stats.Record) {
		count(r)
		if next != nil {
			next(r)
		}
	}
}
