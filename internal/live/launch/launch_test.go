package launch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAServerIsAwaitedForAsLongAsItMayTake(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &Server{exited: make(chan struct{})}
		readyAfter := func(d time.Duration) func(context.Context) error {
			began := time.Now()
			return func(ctx context.Context) error {
				if time.Since(began) >= d {
					return nil
				}
				select {
				case <-time.After(time.Second):
					return errors.New("still loading")
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
		assert.NoError(t, s.Await(t.Context(), 10*time.Minute, readyAfter(9*time.Minute)))

		began := time.Now()
		err := s.Await(t.Context(), time.Minute, readyAfter(time.Hour))
		assert.ErrorContains(t, err, "did not answer within 1m0s: still loading")
		assert.InDelta(t, 60, time.Since(began).Seconds(), 0.01)
	})
}
