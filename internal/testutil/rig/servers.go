package rig

import (
	"net/http"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// ServeTwo puts two servers behind one address, and returns the flags that name them.
func (r *Rig) ServeTwo(a, b http.Handler) string {
	r.ServeUnder(map[string]http.Handler{"a": a, "b": b})
	return " --url " + testnet.URL + "/a/v1 --vs " + testnet.URL + "/b/v1"
}

func (r *Rig) Tap(h http.Handler) *mock.Tap {
	t := &mock.Tap{Handler: h}
	r.Serve(t)
	return t
}

// ServeUnder puts each server under its own path, and returns their taps.
func (r *Rig) ServeUnder(servers map[string]http.Handler) map[string]*mock.Tap {
	mux, taps := http.NewServeMux(), map[string]*mock.Tap{}
	for name, server := range servers {
		taps[name] = &mock.Tap{Handler: http.StripPrefix("/"+name, server)}
		mux.Handle("/"+name+"/", taps[name])
	}
	r.Serve(mux)
	return taps
}

func StartIn(d time.Duration) string {
	return " --start-at " + time.Now().Add(d).Format(time.RFC3339Nano)
}

// SimulateEach puts several simulators behind one address, and returns each one's URL.
func (r *Rig) SimulateEach(specs ...string) (urls []string) {
	var servers []http.Handler
	for _, spec := range specs {
		servers = append(servers, r.Simulator(spec))
	}
	return r.ServeEach(servers...)
}

func (r *Rig) ServeEach(servers ...http.Handler) (urls []string) {
	named := map[string]http.Handler{}
	for i, server := range servers {
		name := string(rune('a' + i))
		named[name], urls = server, append(urls, testnet.URL+"/"+name)
	}
	r.ServeUnder(named)
	return urls
}

func VaryURL(urls []string) string { return " --vary url=" + strings.Join(urls, ",") }
