package runner

import (
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Redactor keeps secrets out of the text that goes into records.
type Redactor interface {
	// Scrub is for prompts and replies, Name for a word of the server's, and Clean for its messages.
	Scrub(text string) string
	Name(text string) string
	Clean(text string) string
}

// recorder turns what the client saw into records.
type recorder struct {
	origin   time.Time
	redactor Redactor
}

func (r recorder) at(t time.Time) stats.Time { return stats.Time(t.Sub(r.origin)) }

// atIfAny is nil for an instant that never came.
func (r recorder) atIfAny(t time.Time) *stats.Time {
	if t.IsZero() {
		return nil
	}
	return new(r.at(t))
}

// describe notes what the encoded request asks for.
func describe(rec *stats.Record, p *client.Payload) {
	rec.AskedOutput, rec.Inputs, rec.NoStream = p.MaxTokens(), p.Inputs(), !p.Streams()
}

func (r recorder) fill(rec *stats.Record, res *client.Result) {
	rec.Sent = r.atIfAny(res.Sent)
	rec.First = r.atIfAny(res.First)
	rec.Last = r.atIfAny(res.Last)
	rec.End = r.at(res.End)
	if res.Reasoned {
		rec.Reasoned, rec.Answer = true, r.atIfAny(res.FirstAnswer)
	}
	rec.Connect = stats.Time(res.Connect)
	rec.ReadLag = stats.Time(res.ReadLag)
	rec.Resent = res.Resent
	rec.Chunks = res.Chunks
	rec.ToolCalls = len(res.ToolCalls)
	if len(res.Gaps) > 0 {
		rec.MaxGap = new(stats.Time(slices.Max(res.Gaps)))
	}

	rec.PromptTokens = res.Usage.Prompt
	rec.CachedTokens = res.Usage.Cached
	rec.HiddenTokens = res.Usage.Hidden
	if res.Usage.Output != nil {
		rec.OutputTokens = *res.Usage.Output
	} else if rec.Inputs == 0 { // a batch makes no tokens
		rec.OutputTokens, rec.NoUsage = res.Chunks, true
	}
	rec.Server = stats.ServerTimes{
		Queue: stats.Time(res.Server.Queue), Load: stats.Time(res.Server.Load), Prefill: stats.Time(res.Server.Prefill),
		Decode: stats.Time(res.Server.Decode), Total: stats.Time(res.Server.Total),
	}
	rec.FinishReason = r.redactor.Name(res.Finish)
	r.setOutcome(rec, res)
}

func (r recorder) setOutcome(rec *stats.Record, res *client.Result) {
	switch {
	case res.Err == nil:
		rec.Outcome = stats.OK
		r.setPace(rec, res.Pace)
		return
	case res.Err.Kind == client.KindCancelled:
		rec.Outcome = stats.Cancelled
		return
	case res.Err.Kind == client.KindClientResources: // the server never saw it
		rec.Outcome, rec.Sent = stats.Unsent, nil
	default:
		rec.Outcome = stats.Failed
	}
	rec.ErrorKind, rec.Error = &res.Err.Kind, r.redactor.Clean(res.Err.Message)
}

// setPace saves the stretch over which ITL is taken, where the record's other fields do not imply it.
func (r recorder) setPace(rec *stats.Record, p client.Pace) {
	rec.Withheld = p.Withheld
	_, hasITL := rec.ITL()
	if p.Tokens == 0 {
		if hasITL {
			rec.ITLTokens = -1
		}
		return
	}
	implied := hasITL && r.at(p.From) == *rec.First && p.Tokens == rec.OutputTokens-rec.HiddenTokens-1
	if !implied {
		rec.ITLTokens, rec.ITLFrom = p.Tokens, new(r.at(p.From))
	}
}

func (r recorder) addText(rec *stats.Record, messages []client.Message, reply string) {
	prompt := make([]string, len(messages))
	for i, m := range messages {
		prompt[i] = m.Content
	}
	rec.Prompt = r.redactor.Scrub(strings.Join(prompt, "\n"))
	rec.Reply = r.redactor.Scrub(reply)
}
