// Package signin keeps the credentials that expire during a run: a key that a command prints, and AWS's.
//
// They are renewed in the background, so that a request never waits for them.
//
// A key's command gets no input, and runs at most once a second. A request that is refused with 401 or 403 is a
// failure, and in a closed loop its user waits for the new key. Temporary AWS credentials are renewed halfway to their
// end. A request is signed when it is built, and again if it has waited four minutes or through a renewal.
package signin

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/loadtest/loadtest/internal/base/clock"
)

const (
	// longestFetch bounds a command, or a service, that hangs.
	longestFetch = 30 * time.Second
	// Renewals are so far apart, however many requests are refused. The pause doubles while they fail.
	shortestPause, longestPause = time.Second, 30 * time.Second
)

// Keyring has one source for each way of signing in, whatever the number of servers and runs that use it.
// The zero value is ready.
type Keyring struct {
	mu      sync.Mutex
	sources map[string]*Source
}

// credential is a key or AWS's credentials. It is never changed.
type credential struct {
	key     string
	aws     aws.Credentials
	region  string
	renewAt time.Time
}

// Source renews a credential for as long as anyone holds it, and keeps the last if that fails.
type Source struct {
	// name is for messages.
	name    string
	fetch   func(context.Context) (*credential, error)
	warn    func(string)
	current atomic.Pointer[credential]
	// failures counts the renewals that failed.
	failures atomic.Int64

	mu sync.Mutex
	// wanted is set while a refusal waits for a renewal, and closed after that.
	wanted chan struct{}
	wake   chan struct{}

	// holding guards the rest.
	holding sync.Mutex
	holders int
	stop    func()
}

// hold returns the source with that id, which is own if there was none. The caller must release it.
func (k *Keyring) hold(ctx context.Context, id string, own *Source) (*Source, error) {
	k.mu.Lock()
	if k.sources == nil {
		k.sources = map[string]*Source{}
	}
	if k.sources[id] == nil {
		k.sources[id], own.wake = own, make(chan struct{}, 1)
	}
	s := k.sources[id]
	k.mu.Unlock()

	s.holding.Lock()
	defer s.holding.Unlock()
	if s.holders == 0 {
		if err := s.start(ctx); err != nil {
			return nil, err
		}
	}
	s.holders++
	return s, nil
}

func (s *Source) start(ctx context.Context) error {
	if last := s.current.Load(); last == nil || !time.Now().Before(last.renewAt) {
		err := s.renew(ctx)
		if ctx.Err() != nil || err != nil && last == nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	// It outlives an interrupt, as requests in flight may.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { s.keepFresh(ctx) })
	s.stop = func() {
		cancel()
		renewing.Wait()
	}
	return nil
}

// Release ends the renewals, unless another holds the source too.
func (s *Source) Release() {
	s.holding.Lock()
	defer s.holding.Unlock()
	s.holders--
	if s.holders == 0 {
		s.stop()
	}
}

// Failures counts the renewals that have failed so far.
func (s *Source) Failures() int { return int(s.failures.Load()) }

func (s *Source) renew(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, longestFetch)
	defer cancel()
	fresh, err := s.fetch(limited)
	switch {
	case err == nil:
		s.current.Store(fresh)
	case ctx.Err() != nil:
	case limited.Err() != nil:
		return fmt.Errorf("%s gave nothing within %v; check that it does not wait for input", s.name, longestFetch)
	}
	return err
}

func (s *Source) keepFresh(ctx context.Context) {
	pause, ended := shortestPause, time.Now()
	for next := s.current.Load().renewAt; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		case <-s.wake:
			clock.Sleep(ctx, min(time.Until(ended.Add(pause)), time.Until(next)))
		}
		err := s.renew(ctx)
		s.answer()
		if ctx.Err() != nil {
			return
		}
		ended = time.Now()
		if err == nil {
			pause, next = shortestPause, s.current.Load().renewAt
			continue
		}
		s.failures.Add(1)
		if pause == shortestPause { // once for a row of failures
			s.warn(fmt.Sprintf("The credentials were not renewed: %v.", err))
		}
		pause = min(2*pause, longestPause)
		next = ended.Add(pause)
	}
}

// refused asks for a renewal, unless one is on its way or has replaced the credential that was sent.
// The channel is closed when that is over.
func (s *Source) refused(sent *credential) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent != s.current.Load() {
		over := make(chan struct{})
		close(over)
		return over
	}
	if s.wanted == nil {
		s.wanted = make(chan struct{})
		s.wake <- struct{}{}
	}
	return s.wanted
}

// answer tells those who were refused that a renewal is over.
func (s *Source) answer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted != nil {
		close(s.wanted)
		s.wanted = nil
	}
	select {
	case <-s.wake: // it was sent while the renewal ran
	default:
	}
}
