package session

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// prose is text that shares no phrase with that of another number.
func prose(number uint64, bytes int) string {
	random := rand.New(rand.NewPCG(number, 0))
	var text strings.Builder
	for text.Len() < bytes {
		fmt.Fprintf(&text, "%x ", random.Uint32())
	}
	return text.String()[:bytes]
}

var system = Message{Role: "system", Text: prose(0, 4000)}

func user(text string) Message      { return Message{Role: "user", Text: text} }
func assistant(text string) Message { return Message{Role: "assistant", Text: text} }

// call lasts a second, and its last message is the reply.
func call(second int, messages ...Message) Call {
	c := Call{Start: time.Duration(second) * time.Second, End: time.Duration(second+1) * time.Second, Output: 10}
	c.SetPrompt(append([]Message{system}, messages[:len(messages)-1]...))
	c.SetReply(messages[len(messages)-1])
	return c
}

func TestAConversationKeepsItsSessionAndItsID(t *testing.T) {
	l := NewLinker()
	hello := user("Hello")
	add := func(tokens int, c Call) Step {
		c.Prompt = tokens
		return l.Add(c)
	}
	add(1000, call(0, hello, assistant(`f{"a": "é"}`)))
	other := add(1000, call(0, hello, assistant("another reply")))
	second := add(1200, call(3, hello, assistant(`f{"a":"\u00e9"}`), user("Go on"), assistant("b")))
	assert.Equal(t, Ref{2, 1}, other.Ref)
	assert.Equal(t, Step{
		Ref: Ref{1, 2}, After: []Ref{{1, 1}}, Start: 3 * time.Second, Pause: 2 * time.Second, Took: time.Second,
		Prompt: 1200, Output: 10, Blocks: []Block{{ID: 1, End: 1200}},
	}, second)
	assert.Equal(t, `{"session":1,"step":2,"after":[1],"start_ms":3000,"pause_ms":2000,"took_ms":1000,`+
		`"prompt_tokens":1200,"output_tokens":10,"blocks":[[1,1200]]}`+"\n", string(second.AppendLine(nil)))
}

func TestReasoningThatIsNotSentBackIsNotShared(t *testing.T) {
	l := NewLinker()
	first := l.Add(call(0, user("Why?"), Message{Role: "assistant", Text: "So.", Reasoning: "Let me see."}))
	second := l.Add(call(2, user("Why?"), assistant("So."), user("And?"), assistant("No more.")))
	assert.Equal(t, []Ref{{1, 1}}, second.After)
	assert.Equal(t, []Block{{ID: 1, End: first.Prompt}, {ID: 2, End: second.Prompt}}, second.Blocks)
}

func TestPromptsThatPartWithinAMessageShareItsStart(t *testing.T) {
	for _, shared := range []int{1000, 30_000, 390_000} {
		l, text := NewLinker(), prose(1, 400_000)
		l.Add(call(0, user(text), assistant("a")))
		s := l.Add(call(2, user(text[:shared]+prose(2, 5000)), assistant("b")))
		assert.Equal(t, Ref{2, 1}, s.Ref)
		assert.Len(t, s.Blocks, 2)
		assert.InEpsilon(t, (len(system.Text)+shared)/4, s.Blocks[0].End, 0.01)
	}
}

func TestSubAgentsAreTiedToTheirParent(t *testing.T) {
	ask := user(prose(1, 200))
	tasks, results := []string{prose(2, 90), prose(3, 90)}, []string{prose(4, 90), prose(5, 90)}
	play := func(session, plan, report string) (*Linker, []Step) {
		l := NewLinker()
		var steps []Step
		for _, c := range []Call{
			call(0, ask, assistant(plan)),
			call(2, user("Task: "+tasks[0]), assistant("look")),
			call(2, user("Task: "+tasks[1]), assistant(results[1])),
			call(4, user("Task: "+tasks[0]), assistant("look"), user("found"), assistant(results[0])),
			call(7, ask, assistant(plan), user(report), assistant("done")),
		} {
			c.Session = session
			steps = append(steps, l.Add(c))
		}
		assert.Equal(t, 2*time.Second, steps[4].Pause)
		return l, steps
	}
	after := func(steps []Step) (all [][]Ref) {
		for _, s := range steps {
			all = append(all, s.After)
		}
		return all
	}
	want := [][]Ref{nil, {{1, 1}}, {{1, 1}}, {{1, 2}}, {{1, 1}, {1, 3}, {1, 4}}}

	_, steps := play("named", "plan", "report")
	assert.Equal(t, want, after(steps), "by the session's name")
	_, steps = play("", fmt.Sprintf(`spawn{"tasks": [%q, %q]}`, tasks[0], tasks[1]), "report")
	assert.Equal(t, want, after(steps), "by their tasks")
	l, steps := play("", "plan", strings.Join(results, "\n"))
	assert.Equal(t, []Ref{{1, 1}, {2, 2}, {3, 1}}, steps[4].After, "by their results")
	assert.Contains(t, string(steps[4].AppendLine(nil)), `"after":[1],"joins":[[2,2],[3,1]]`)
	assert.Equal(t, 1, l.Sessions())
}

func TestAPhraseThatRepliesEchoTiesNothing(t *testing.T) {
	l, form := NewLinker(), prose(9, 200)
	for i := range 5 {
		s := l.Add(call(2*i, user(prose(uint64(i+1), 100)+form), assistant(form)))
		assert.Empty(t, s.After)
	}
}

func TestLengthsAloneShowHistoryAndACachedOpening(t *testing.T) {
	l := NewLinker()
	add := func(second time.Duration, session, agent string, prompt, cached int) Step {
		at := second * time.Second
		return l.Add(Call{Start: at, End: at + 1, Session: session, Agent: agent, Prompt: prompt, Cached: cached})
	}
	add(0, "a", "main", 600, 0)
	assert.Equal(t, []Block{{ID: 1, End: 528}, {ID: 2, End: 600}}, add(1, "b", "main", 600, 528).Blocks)
	assert.Equal(t, []Block{{ID: 1, End: 528}, {ID: 3, End: 700}}, add(2, "a", "sub", 700, 528).Blocks)
	last := add(3, "a", "main", 900, 0)
	assert.Equal(t, []Block{{ID: 1, End: 900}}, last.Blocks)
	assert.Equal(t, []Ref{{1, 1}, {1, 2}}, last.After)
}

func TestTheLinkerForgetsOldPromptsButNotThoseInUse(t *testing.T) {
	l := NewLinker()
	l.edges.Limit = 1000
	ids := make([]uint64, 100)
	for i := range 200 {
		c := Call{Prompt: 6400}
		c.SetIDs(slices.Concat([]uint64{7, uint64(i)}, ids[2:]), 64)
		assert.Equal(t, uint64(1), l.Add(c).Blocks[0].ID)
	}
	assert.Less(t, len(l.edges.young)+len(l.edges.old), 25)
}

func BenchmarkLinkingAPromptOf100000Tokens(b *testing.B) {
	l, history := NewLinker(), user(prose(1, 400_000))
	for i := 0; b.Loop(); i++ {
		l.Add(call(i, history, user(prose(uint64(i+2), 2000)), assistant("ok")))
	}
}
