package probe

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

func summarise(name string, records []*stats.Record) Condition {
	a := stats.NewAccumulator(records[0].Due)
	values := map[**float64][]float64{}
	c := Condition{Name: name}
	add := func(to **float64, v float64) { values[to] = append(values[to], v) }
	for _, r := range records {
		a.Add(r)
		for to, t := range map[**float64]stats.Time{&c.Server.Load: r.Server.Load, &c.Server.Prefill: r.Server.Prefill, &c.Server.Decode: r.Server.Decode} {
			if t > 0 {
				add(to, t.Ms())
			}
		}
		cached := 0
		if r.CachedTokens != nil {
			cached = *r.CachedTokens
			add(&c.CachedTokens, float64(cached))
		}
		if r.PromptTokens != nil {
			add(&c.PromptTokens, float64(*r.PromptTokens))
		}
		ttft, ok := r.TTFT()
		if !ok {
			continue
		}
		add(&c.Decode, (*r.Last - *r.First).Ms())
		if s := r.Server; s.Prefill > 0 {
			add(&c.Overhead, (*r.Last - r.Due - s.Queue - s.Load - s.Prefill - s.Decode).Ms())
		}
		// A cached prompt is hardly prefilled, and a cold TTFT is mostly loading.
		if r.PromptTokens != nil && ttft > 0 && name != "cached" && (name != "cold" || r.Server.Prefill > 0) {
			add(&c.PrefillTPS, float64(*r.PromptTokens-cached)/cmp.Or(r.Server.Prefill, ttft).Seconds())
		}
	}
	for to, list := range values {
		slices.Sort(list)
		*to = &list[(len(list)-1)/2]
	}
	f := a.Figures()
	c.TTFT, c.ITL, c.E2E, c.DecodeTPS = f.TTFT, f.ITL, f.E2E, f.DecodeTPS
	return c
}
