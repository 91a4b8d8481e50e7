package probes

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// probeCacheSize finds how many tokens the prefix cache keeps. It sends more and more of them until some are lost.
func (p *Prober) probeCacheSize() {
	if !p.HasSessions || p.Workload == nil {
		return
	}
	const (
		prompts = 32
		// A size is known well enough once it is so many prompts.
		enough = 12
		// The first try holds a few sessions, or somewhat more than the server says it can.
		fewSessions, beyond, step = 8, 1.3, 3
	)
	total := fewSessions * p.Workload[len(p.Workload)/2].Prompt
	total = cmp.Or(int(beyond*float64(p.Told.KVTokens.Value)), total)
	until := p.left() / 2
	// The probes that follow are sized by the budget, and share what this one leaves of it.
	defer func(left float64) { p.budget *= p.left() / left }(p.left())
	for tried := 0; ; {
		affordable := int((p.left() - until) / (beyond * p.perPromptToken))
		total = min(total, affordable)
		prompt := min(max(total/prompts, 3*shortPrompt), p.longestPrompt)
		count := max(prompts, total/max(1, prompt))
		if prompt < 3*shortPrompt || total <= tried && p.CacheSize == 0 || total <= 0 {
			return
		}
		takes := float64(count) * (float64(prompt)*p.perPromptToken + 2*p.firstToken)
		tried = count * prompt
		kept := p.keptOf(count, prompt, takes)
		switch {
		case kept <= 0:
			return
		case kept == count && p.CacheSize == 0:
			total = step * tried
			continue
		}
		isFinest := p.CacheSize > 0 || prompt == 3*shortPrompt
		p.CacheSize = kept*prompt + prompt/2 // the next was partly there, or would have been
		if kept >= enough || isFinest {
			return
		}
		total = int(beyond * float64((kept+1)*prompt))
	}
}

// keptOf sends so many different prompts, and then the same again from the newest back. It counts those that were
// still cached, and gives 0 if it cannot tell.
func (p *Prober) keptOf(count, prompt int, allowed float64) (kept int) {
	script := same(count, prompt, 1)
	for number := count; number > 0; number-- {
		script = append(script, workload.Scripted{Prompt: prompt, Output: 1, Repeats: number})
	}
	const overrun = 3
	records, err := p.Send(Probe{
		Name:  "prompts of " + human.Count(count*prompt) + " tokens in all, twice",
		Users: 1, Script: script, Within: min(duration(overrun*allowed), p.Left()),
	})
	p.err = cmp.Or(p.err, p.ctx.Err(), err)
	slices.SortFunc(records, func(a, b *stats.Record) int { return a.Seq - b.Seq })
	wasCached := func(back int) bool {
		first, again := records[count-1-back], records[count+back]
		if again.CachedTokens != nil {
			return *again.CachedTokens > prompt/2
		}
		const clearlyQuicker = 0.6
		return float64(again.End-again.Due) < clearlyQuicker*float64(first.End-first.Due)
	}
	failed := slices.IndexFunc(records, func(r *stats.Record) bool { return r.Outcome != stats.OK })
	if failed >= 0 {
		records = records[:failed]
	}
	// One slow reply may be chance, but no hit can follow a true miss.
	const missesInARow = 3
	for back := 0; count+back < len(records); back++ {
		if wasCached(back) {
			kept = back + 1
		} else if back+1-kept == missesInARow {
			return kept
		}
	}
	if len(records) < 2*count {
		return 0
	}
	return kept
}
