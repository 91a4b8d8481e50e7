package runner

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// recorder turns what the client saw into records.
type recorder struct {
	origin time.Time
	gate   *redact.Gate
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

func (r recorder) fill(rec *stats.Record, p *client.Payload, res *client.Result) {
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
	if rec.FinishReason = r.gate.Name(res.Finish); !plainReason.MatchString(res.Finish) {
		rec.FinishReason = r.gate.Message(res.Finish, p.JSON())
	}
	r.setOutcome(rec, p, res)
}

// plainReason is a finish reason that is a name, such as "tool_calls" or "MAX_TOKENS", and so quotes nothing.
var plainReason = regexp.MustCompile(`^([a-z_]{0,32}|[A-Z_]{0,32})$`)

// ownKinds are the failures whose messages have no word of the server's.
var ownKinds = []string{
	client.KindConnect, client.KindClientResources, client.KindTimeout, client.KindTruncated, client.KindEndless,
	KindStoppedShort,
}

func (r recorder) setOutcome(rec *stats.Record, p *client.Payload, res *client.Result) {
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
	rec.ErrorKind, rec.Error = &res.Err.Kind, r.gate.Name(res.Err.Message)
	if !slices.Contains(ownKinds, res.Err.Kind) {
		rec.Error = r.gate.Message(res.Err.Message, p.JSON())
	}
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
	rec.Prompt = r.gate.Text(strings.Join(prompt, "\n"))
	rec.Reply = r.gate.Text(reply)
}
