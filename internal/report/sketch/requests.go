package sketch

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// The most requests that a level keeps: from its start, and for each way of being slow.
const (
	MostFirst   = 100
	MostSlowest = 20
)

// Request is one request's life. Due counts from the level's start.
type Request struct {
	Seq int
	// Wait lasts until the first output or, without any, the end. Decode is the rest.
	Due, Wait, Decode stats.Time
	// Outcome is the kind of error, if it failed.
	Outcome string

	score stats.Time
}

// best holds the requests with the highest scores, in order.
type best []Request

func (b *best) offer(r Request, score stats.Time, most int) {
	r.score = score
	order := func(x, y Request) int { return cmp.Or(cmp.Compare(y.score, x.score), cmp.Compare(x.Seq, y.Seq)) }
	if len(*b) == most {
		if order(r, (*b)[most-1]) >= 0 {
			return
		}
		*b = (*b)[:most-1]
	}
	i, _ := slices.BinarySearchFunc(*b, r, order)
	*b = slices.Insert(*b, i, r)
}

func (l *Level) keep(rec *stats.Record) {
	r := Request{Seq: rec.Seq, Due: rec.Due - l.start, Wait: rec.End - rec.Due, Outcome: string(rec.Outcome)}
	if ttft, ok := rec.TTFT(); ok {
		r.Wait, r.Decode = ttft, r.Wait-ttft
		if e2e, ok := rec.E2E(); ok && rec.Outcome == stats.OK {
			r.Decode = e2e - ttft
		}
	}
	if rec.Outcome == stats.Failed && rec.ErrorKind != nil {
		r.Outcome = *rec.ErrorKind
	}
	l.first.offer(r, -r.Due, MostFirst)
	l.longest.offer(r, r.Wait+r.Decode, MostSlowest)
	l.waiting.offer(r, r.Wait, MostSlowest)
}

// First gives the first n requests to fall due.
func (l *Level) First(n int) []Request { return l.first[:min(n, len(l.first))] }

// Slowest gives the n requests that took longest and the n that waited longest, the longest first.
func (l *Level) Slowest(n int) []Request {
	var all best
	for _, r := range slices.Concat(l.longest[:min(n, len(l.longest))], l.waiting[:min(n, len(l.waiting))]) {
		all.offer(r, r.Wait+r.Decode, 2*n)
	}
	return slices.Compact(all)
}
