package tally

import (
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// abandonCounter tells whether a server went on with the requests of users who left.
type abandonCounter struct {
	// received counts the tokens of all requests, whatever their end.
	received int
	// These are of the abandoned requests.
	count, asked, got int
	seconds           float64
	// unstreamed says that some had no stream, so that what was made for them before is not known.
	unstreamed bool
}

func (c *abandonCounter) add(r *stats.Record) {
	c.received += r.OutputTokens
	if r.Outcome != stats.Abandoned {
		return
	}
	c.count++
	c.asked += r.AskedOutput
	c.got += r.OutputTokens
	c.seconds += (r.End - r.Due).Seconds()
	c.unstreamed = c.unstreamed || r.NoStream
}

// freed is nil if the metrics do not tell. noise is the standard error of the server's count of requests.
func (c *abandonCounter) freed(d *results.Derived, samples []results.Sample, noise float64) *bool {
	if c.count == 0 {
		return nil
	}
	// left is about the tokens that those replies still had to go, if they would have ended as the others did.
	left := float64(c.asked - c.got)
	output := d.Lengths.Output
	if output.Mean != nil && *output.Asked > 0 {
		left = float64(c.asked)**output.Mean / *output.Asked - float64(c.got)
	}
	// A server notices a closed connection only at its next token or two.
	const noticing = 2
	generated := samples[len(samples)-1].Generated
	if generated != nil && !c.unstreamed && left > 4*noticing*float64(c.count) {
		return shareOfWork(*generated-float64(c.received+noticing*c.count), left)
	}

	// Otherwise they would show as requests that the server counts and we do not.
	if d.Little.ServerInSystem == nil || d.E2E.Mean == nil {
		return nil
	}
	wouldLinger := (float64(c.count)**d.E2E.Mean/1000 - c.seconds) / d.Duration
	const rounding, standardErrors = 0.5, 4 // any fewer would be lost in the gauge's noise
	if wouldLinger < rounding+standardErrors*noise {
		return nil
	}
	return shareOfWork(*d.Little.ServerInSystem-*d.Little.InSystem, wouldLinger)
}

// shareOfWork decides by how much of the remaining work the server did. Far more than all of it is someone else's.
func shareOfWork(done, remaining float64) (freed *bool) {
	// Between little and most, the counts are too rough to say.
	const little, most, farMore = 0.25, 0.5, 1.5
	switch share := done / remaining; {
	case share < little:
		return new(true)
	case share > most && share < farMore:
		return new(false)
	}
	return nil
}
