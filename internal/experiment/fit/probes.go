package fit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
)

// This file has the probes. The shares of the budget that they may take add up to ProbeShare.

const shortPrompt = 32

func same(n, prompt, output int) []workload.Scripted {
	return slices.Repeat([]workload.Scripted{{Prompt: prompt, Output: output}}, n)
}

// howMany is the things of that cost that fit in the time, within bounds.
func howMany(time, cost float64, fewest, most int) int {
	return max(fewest, int(min(time/cost, float64(most))))
}

// room is the tokens that a request may have. A little is kept free, since a prompt may come out a few tokens long.
func (l *Live) room() int { return cmp.Or(l.Context, math.MaxInt32) * 97 / 100 }

// prefillTime is about that of a prompt alone.
func (l *Live) prefillTime(tokens int) float64 {
	return l.firstToken + l.perPromptToken*float64(tokens)
}

// pace is the time for a token and for the first. A reply that was held back has its time split evenly.
func pace(o *Observation) (itl, ttft float64) {
	_, output := o.lengths()
	itl = cmp.Or(o.measured[results.ITLP50], o.measured[results.E2EP50]/(output+1))
	return max(itl, 0.01), cmp.Or(o.measured[results.TTFTP50], max(itl, o.measured[results.E2EP50]-itl*output))
}

// probeAlone times a step and the overhead. It reports whether the server answered.
func (l *Live) probeAlone() bool {
	first := Probe{Name: "one short request", Users: 1, Script: same(1, shortPrompt, 8)}
	o := l.run(first, l.budget)
	if o == nil {
		return false
	}
	l.itl, l.firstToken = pace(o)
	allowed := 0.04 * l.budget
	output := howMany(allowed/4, l.itl, 8, min(64, l.room()/2))
	n := howMany(allowed, l.firstToken+l.itl*float64(output), 2, 12)
	if more := l.observe(Probe{Name: "short requests, one at a time", Users: 1, Script: same(n, shortPrompt, output)}, allowed); more != nil {
		l.itl, l.firstToken = pace(more)
	} else {
		l.Observations = append(l.Observations, o)
	}
	l.perPromptToken, l.longestPrompt, l.streams, l.busyITL = l.firstToken/shortPrompt/2, shortPrompt, 1, l.itl
	return true
}

// probePrompts times ever longer prompts alone, for the prefill and the attention.
func (l *Live) probePrompts() {
	longest := 8192
	for _, s := range l.Workload {
		longest = max(longest, s.Prompt+s.Output)
	}
	each, end := 0.025*l.budget, l.left()-0.14*l.budget
	output := howMany(each/4, l.itl, 6, 24)
	for {
		const growth, attention = 3, 1.3
		affordable := howMany(min(l.left()-end, 3*each)-l.itl*float64(output), attention*l.perPromptToken, 0, longest)
		prompt := min(growth*l.longestPrompt, l.room()-output, affordable)
		if 2*prompt < 3*l.longestPrompt {
			return
		}
		cost := l.prefillTime(prompt) + l.itl*float64(output)
		o := l.observe(Probe{Name: fmt.Sprintf("prompts of %s tokens, one at a time", human.Count(prompt)), Users: 1, Script: same(howMany(each, cost, 1, 6), prompt, output)}, 3*each)
		if o == nil { // probably over a context that the server did not tell
			return
		}
		if counted, _ := o.lengths(); counted < 0.8*float64(prompt) { // the server cut it
			l.Observations = l.Observations[:len(l.Observations)-1]
			return
		}
		_, ttft := pace(o)
		l.longestPrompt, l.perPromptToken = prompt, max(ttft-0.8*l.firstToken, ttft/5)/float64(prompt)
	}
}

// probeBursts sends ever more short requests at once, for the cost of a sequence and the slots.
// The sizes between the powers of two show an engine that pads its batches.
func (l *Live) probeBursts() {
	each, end := 0.015*l.budget, l.left()-0.27*l.budget
	const fewestTokens, mostUsers = 10, 768
	queued := 0
	for i := 1; servermodel.BatchSize(i) <= min(l.MostUsers, mostUsers) && queued < 2; i++ {
		users := servermodel.BatchSize(i)
		// If the slots are all taken, the rest come in further rounds, and that takes no longer than this.
		itl := l.busyITL * float64(users) / float64(l.streams)
		prompt := howMany(each/2, l.perPromptToken*float64(users), shortPrompt/2, shortPrompt)
		prefill := l.prefillTime(users * prompt)
		// The first must still be decoding when the last has been read, or they would not all run at once.
		fewest := max(fewestTokens, int(min(2*prefill/itl, 256)))
		output := min(howMany(each-prefill, itl, fewest, max(fewest, 128)), l.room()/2)
		cost := prefill + itl*float64(output)
		if cost > l.left()-end {
			return
		}
		o := l.observe(Probe{Name: fmt.Sprintf("%d short requests at once", users), Users: users, Script: same(users, prompt, output)}, cost)
		if o == nil {
			return
		}
		streams, _ := o.peak()
		if streams = cmp.Or(streams, users); streams <= l.streams {
			queued++
		} else {
			l.streams, queued = streams, 0
			l.busyITL, _ = pace(o)
		}
	}
}

// probeContexts decodes long contexts together, for the cost of a token held and the size of the KV cache.
func (l *Live) probeContexts() {
	allowed := 0.08 * l.budget
	tokens := howMany(0.6*allowed, 1.2*l.perPromptToken, 0, 1<<20)
	users := min(max(tokens/l.longestPrompt, 6), l.streams, 96)
	output := howMany(0.4*allowed, 2*l.itl+l.busyITL*float64(users)/float64(l.streams), 8, min(256, l.room()/4))
	prompt := min(tokens/users, l.longestPrompt, l.room()-output)
	if users > 1 && prompt > 2*shortPrompt {
		l.observe(Probe{Name: fmt.Sprintf("%d prompts of %s tokens at once", users, human.Count(prompt)), Users: users, Script: same(users, prompt, output)}, allowed)
	}
}

// probeStall drops a long prompt among requests that are decoding. Their longest gap shows the token budget.
func (l *Live) probeStall() {
	allowed := 0.05 * l.budget
	others := min(3, l.streams-1)
	prompt := howMany(0.6*allowed, 1.2*l.perPromptToken, 0, l.longestPrompt)
	if others < 1 || prompt < 4*shortPrompt {
		return
	}
	const stepsBefore = 6
	script := same(others, shortPrompt, howMany(0.3*allowed, 2*l.itl, 3*stepsBefore, min(64, l.room()/2)))
	script = append(script, workload.Scripted{At: duration(1.5*l.prefillTime(others*shortPrompt) + stepsBefore*l.itl), Prompt: prompt, Output: 4})
	l.observe(Probe{Name: fmt.Sprintf("a prompt of %s tokens among running requests", human.Count(prompt)), Script: script}, allowed)
}

// probeCache sends one prompt several times.
func (l *Live) probeCache() {
	const times = 4
	allowed := 0.02 * l.budget
	prompt := howMany(allowed/2, l.perPromptToken, 3*shortPrompt, 4096)
	if prompt = min(prompt, l.longestPrompt); prompt < 3*shortPrompt {
		return
	}
	script := same(times, prompt, 4)
	for i := 1; i < times; i++ {
		script[i].Repeat = true
	}
	l.observe(Probe{Name: "the same prompt again", Users: 1, Script: script}, times*allowed)
}

// probeQueue sends far more tiny requests than there are slots, to see whether the server turns some away.
// Only their failures are kept.
func (l *Live) probeQueue() {
	const tinyPrompt, tinyReply, usualQueue = 8, 2, 64
	allowed := 0.02 * l.budget
	each := l.perPromptToken*2*tinyPrompt + tinyReply*l.busyITL/float64(l.streams)
	users := howMany(allowed, each, 0, min(2*l.streams+usualQueue, l.MostUsers))
	if users > 2*l.streams {
		l.run(Probe{Name: fmt.Sprintf("%d tiny requests at once", users), Users: users, Script: same(users, tinyPrompt, tinyReply)}, allowed)
	}
}
