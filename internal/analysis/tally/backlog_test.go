package tally

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/pkg/stats"
)

func TestAWaitInALongBacklogIsNotTakenForPrefill(t *testing.T) {
	// One slot takes 10 ms to the first token and 100 ms in all, and a request comes every 50 ms.
	const ms, requests = stats.Time(time.Millisecond), 3 * batchSize
	var c breakdownCounter
	for i := range stats.Time(requests) {
		first, last := (100*i+10)*ms, (100*i+100)*ms
		c.add(&stats.Record{
			Outcome: stats.OK, Due: 50 * i * ms, First: &first, Last: &last, End: last,
			AskedPrompt: 1000, OutputTokens: 10, Chunks: 10,
		})
	}
	b := c.result()
	assert.Less(t, b.Prefill, b.TTFT/1000)
}

func TestOnlyTheQuickestRequestOfALengthOutlivesItsBatch(t *testing.T) {
	const lengths = 5
	random := rand.New(rand.NewPCG(1, 2))
	var c breakdownCounter
	for i := range 3 * batchSize {
		due, prompt := stats.Time(i)*stats.Time(time.Second), 100*(1+i%lengths)
		first := due + stats.Time(prompt)*stats.Time(time.Millisecond) + stats.Time(random.IntN(1e8))
		c.add(&stats.Record{
			Outcome: stats.OK, Due: due, First: &first, Last: &first, End: first,
			AskedPrompt: prompt, OutputTokens: 1, Chunks: 1,
		})
	}
	assert.Equal(t, lengths, len(c.quickest))
}
