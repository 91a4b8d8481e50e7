package probes

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/fit"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
)

// This file has the probes. Each takes a share of the budget, and those that every server gets add up to probeShare.
// Within its share, a probe parts the time between reading prompts and decoding, by what the probes before it suggest.

const shortPrompt = 32

// usualPrompt bounds the prompts of the probes that are not about length.
const usualPrompt = 8192

func same(n, prompt, output int) []workload.Scripted {
	return slices.Repeat([]workload.Scripted{{Prompt: prompt, Output: output}}, n)
}

func oneAtATime(what string, script []workload.Scripted) Probe {
	return Probe{Name: what + ", one at a time", Users: 1, Script: script}
}

func atOnce(what string, users, prompt, output int) Probe {
	return Probe{Name: fmt.Sprintf("%d %s at once", users, what), Users: users, Script: same(users, prompt, output)}
}

// howMany is the things of that cost that fit in the time, within bounds.
func howMany(time, cost float64, fewest, most int) int {
	return max(fewest, int(min(time/cost, float64(most))))
}

// mostTokens is what a request may have. A little is kept free, since a prompt may come out a few tokens long.
func (p *Prober) mostTokens() int {
	const usablePercent = 97
	return cmp.Or(p.Context, math.MaxInt32) * usablePercent / 100
}

// prefillTime is about that of a prompt alone.
func (p *Prober) prefillTime(tokens int) float64 {
	return p.firstToken + p.perPromptToken*float64(tokens)
}

// tokenTimes are the time for a token and for the first. A reply that was held back has its time split evenly.
func tokenTimes(o *fit.Observation) (itl, ttft float64) {
	_, output := o.Lengths()
	itl = cmp.Or(o.Measured[results.ITLP50], o.Measured[results.E2EP50]/(output+1))
	return max(itl, 0.01), cmp.Or(o.Measured[results.TTFTP50], max(itl, o.Measured[results.E2EP50]-itl*output))
}

// probeAlone times a step and the overhead. It reports whether the server answered.
func (p *Prober) probeAlone() bool {
	first := Probe{Name: "one short request", Users: 1, Script: same(1, shortPrompt, 8)}
	o := p.run(first, p.budget)
	if o == nil {
		return false
	}
	p.itl, p.firstToken = tokenTimes(o)
	allowed := 0.04 * p.budget
	output := howMany(allowed/4, p.itl, 8, min(64, p.mostTokens()/2))
	n := howMany(allowed, p.firstToken+p.itl*float64(output), 2, 12)
	probe := oneAtATime("short requests", same(n, shortPrompt, output))
	if more := p.observe(probe, allowed); more != nil {
		p.solo = append(p.solo, soloProbe{probe, more})
		p.itl, p.firstToken = tokenTimes(more)
	} else {
		p.Observations = append(p.Observations, o)
	}
	p.perPromptToken, p.longestPrompt, p.streams, p.busyITL = p.firstToken/shortPrompt/2, shortPrompt, 1, p.itl
	return true
}

// probePrompts times ever longer prompts alone, for the prefill and the attention.
func (p *Prober) probePrompts() {
	// Attention grows with the square of a prompt, so agents' prompts cannot be told from short ones.
	// Without a known context it stops sooner, since a server may take long to refuse a prompt.
	longest := usualPrompt
	if p.Context > 0 {
		longest = 65536
	}
	for _, s := range p.Workload {
		longest = max(longest, s.Prompt+s.Output)
	}
	each, end := 0.012*p.budget, p.left()-0.17*p.budget
	perUsualToken := p.perPromptToken
	defer func() { p.perPromptToken = perUsualToken }()
	for {
		const growth, attention = 3, 1.5 // the next prompt's tokens may each cost so much more
		allowed := min(p.left()-end, 8*each)
		// After a long prompt the first token is handed on late, and a short reply's ITL would read too low.
		output := max(howMany(each/3, p.itl, 6, 24), howMany(p.prefillTime(p.longestPrompt), p.itl, 0, 128))
		affordable := howMany(allowed-p.itl*float64(output), attention*p.perPromptToken, 0, longest)
		prompt := min(growth*p.longestPrompt, p.mostTokens()-output, affordable)
		if 2*prompt < 3*p.longestPrompt {
			return
		}
		script := same(howMany(each, p.prefillTime(prompt)+p.itl*float64(output), 1, 6), prompt, output)
		probe := oneAtATime("prompts of "+human.Count(prompt)+" tokens", script)
		o := p.run(probe, allowed)
		if o == nil { // probably over a context that the server did not tell
			return
		}
		const cutTo = 0.8
		counted, _ := o.Lengths()
		if counted < cutTo*float64(prompt) { // the server cut it
			return
		}
		p.Observations, p.solo = append(p.Observations, o), append(p.solo, soloProbe{probe, o})
		_, ttft := tokenTimes(o)
		p.longestPrompt, p.perPromptToken = prompt, fit.PerPromptToken(ttft, p.firstToken, float64(prompt))
		if prompt <= usualPrompt {
			perUsualToken = p.perPromptToken
		}
	}
}

// probeBursts sends ever more short requests at once, for the cost of a sequence and the slots.
// The sizes between the powers of two show an engine that pads its batches.
func (p *Prober) probeBursts() {
	each, end := 0.015*p.budget, p.left()-0.27*p.budget
	const fewestTokens, mostUsers = 10, 768
	queued := 0
	for i := 1; servermodel.BatchSize(i) <= min(p.MostUsers, mostUsers) && queued < 2; i++ {
		users := servermodel.BatchSize(i)
		// If the slots are all taken, the rest come in further rounds, and that takes no longer than this.
		itl := p.busyITL * float64(users) / float64(p.streams)
		prompt := howMany(each/2, p.perPromptToken*float64(users), shortPrompt/2, shortPrompt)
		prefill := p.prefillTime(users * prompt)
		// The first must still be decoding when the last has been read, or they would not all run at once.
		fewest := max(fewestTokens, int(min(2*prefill/itl, 256)))
		output := min(howMany(each-prefill, itl, fewest, max(fewest, 128)), p.mostTokens()/2)
		cost := prefill + itl*float64(output)
		if cost > p.left()-end {
			return
		}
		o := p.observe(atOnce("short requests", users, prompt, output), cost)
		if o == nil {
			return
		}
		streams, _ := o.Peak()
		streams = cmp.Or(streams, users)
		if streams <= p.streams {
			queued++
		} else {
			p.streams, queued = streams, 0
			p.busyITL, _ = tokenTimes(o)
		}
	}
}

// probeContexts decodes long contexts together, for the cost of a token held and the size of the KV cache.
func (p *Prober) probeContexts() {
	allowed := 0.08 * p.budget
	tokens := howMany(0.6*allowed, 1.2*p.perPromptToken, 0, 1<<20)
	users := min(max(tokens/min(p.longestPrompt, usualPrompt), 6), p.streams, 96)
	itl := 2*p.itl + p.busyITL*float64(users)/float64(p.streams)
	output := howMany(0.4*allowed, itl, 8, min(256, p.mostTokens()/4))
	prompt := min(tokens/users, p.longestPrompt, p.mostTokens()-output)
	if users < 2 || prompt <= 2*shortPrompt {
		return
	}
	o := p.observe(atOnce("prompts of "+human.Count(prompt)+" tokens", users, prompt, output), allowed)
	if o != nil && o.HeldBack(p.streams) {
		streams, _ := o.Peak()
		p.overfills = min(streams+1, users) * (prompt + output)
	}
}

// probeReplies overfills the KV cache with long replies. A server that reserves space for them makes some requests
// wait for their first token. One that does not starts them all, and then preempts some.
func (p *Prober) probeReplies() {
	const excess, rounds = 1.25, 2
	allowed := 0.12 * p.budget
	users := p.streams
	each := min(int(excess*float64(cmp.Or(p.overfills, p.Told.KVTokens.Value)))/users, p.mostTokens())
	// Where such replies would take too long, the prompts fill a part of the cache, which is quicker.
	for output := min(each-shortPrompt, engine.MostReserved); users > 1 && output > max(each/8, shortPrompt); {
		prompt := each - output
		if prompt <= p.longestPrompt && p.prefillTime(users*prompt)+rounds*p.busyITL*float64(output) < allowed {
			p.observe(atOnce("replies of "+human.Count(output)+" tokens", users, prompt, output), allowed)
			return
		}
		output -= output / 8
	}
}

// probeStall drops a long prompt among requests that are decoding. Their longest gap shows the token budget.
func (p *Prober) probeStall() {
	allowed := 0.05 * p.budget
	others := min(3, p.streams-1)
	prompt := howMany(0.6*allowed, 1.2*p.perPromptToken, 0, min(p.longestPrompt, 3*usualPrompt))
	if others < 1 || prompt < 4*shortPrompt {
		return
	}
	const stepsBefore = 6
	script := same(others, shortPrompt, howMany(0.3*allowed, 2*p.itl, 3*stepsBefore, min(64, p.mostTokens()/2)))
	decoding := duration(1.5*p.prefillTime(others*shortPrompt) + stepsBefore*p.itl)
	script = append(script, workload.Scripted{At: decoding, Prompt: prompt, Output: 4})
	name := "a prompt of " + human.Count(prompt) + " tokens among running requests"
	if o := p.observe(Probe{Name: name, Script: script}, allowed); o != nil {
		o.HeedLongestGap() // a short one tells as much as a long one
	}
}

// probeCache sends one prompt several times.
func (p *Prober) probeCache() {
	const times = 4
	allowed := 0.02 * p.budget
	prompt := min(howMany(allowed/2, p.perPromptToken, 3*shortPrompt, 4096), p.longestPrompt)
	if prompt < 3*shortPrompt {
		return
	}
	script := same(times, prompt, 4)
	for i := 1; i < times; i++ {
		script[i].Repeats = 1
	}
	p.observe(Probe{Name: "the same prompt again", Users: 1, Script: script}, times*allowed)
}

// probeQueue sends far more tiny requests than there are slots, to see whether the server turns some away.
// Only their failures are kept.
func (p *Prober) probeQueue() {
	const tinyPrompt, tinyReply, usualQueue = 8, 2, 64
	allowed := 0.02 * p.budget
	each := p.perPromptToken*2*tinyPrompt + tinyReply*p.busyITL/float64(p.streams)
	users := howMany(allowed, each, 0, min(2*p.streams+usualQueue, p.MostUsers))
	if users > 2*p.streams {
		p.run(atOnce("tiny requests", users, tinyPrompt, tinyReply), allowed)
	}
}
