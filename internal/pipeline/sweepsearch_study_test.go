//go:build study

package pipeline_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// It drops what misses its SLO at half the capacity of the best.
func TestStudyOfASearchByCapacity(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const shared = "slots=2,prefill=0,overhead=0,jitter=0,step="
		urls := r.SimulateEach(shared+"60ms", shared+"400ms", shared+"40ms")
		s, took := sweepOf(r, 0, searching+" --slo ttft<600ms@p90 --budget 40s --total-budget 5m"+
			rig.VaryURL(urls)+seeds(20))
		assert.LessOrEqual(r, took, 5*time.Minute)
		assert.Equal(r, []string{"capacity", urls[2]}, []string{s.RankedBy, s.Winners()[0].Values["url"]})
		var dropped []string
		for _, v := range s.Variants {
			if v.Outcome == results.VariantDropped {
				dropped = append(dropped, v.Values["url"])
				assert.Contains(r, v.Error, "clearly missed ttft<600ms@p90")
				assert.Less(r, v.Took, 15.0)
			}
		}
		assert.Equal(r, urls[1:2], dropped)
	})
}
