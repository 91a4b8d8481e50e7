package runner

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// job is one arrival. In a conversation it is sent once for each turn.
type job struct {
	*level
	item      workload.Item
	seq, turn int
	history   []client.Message
	news      []client.Message // this turn's own messages
	payload   *client.Payload
	stage     int
	// lastPrompt is the server's count of the turn before.
	lastPrompt int
}

// finished is a record, with what does not go into it.
type finished struct {
	*stats.Record
	gaps       []time.Duration
	retryAfter time.Duration
}

func (j *job) turnsLeft() int { return len(j.item.Turns) - j.turn - 1 }

func (j *job) prepare() (err error) {
	turn := j.item.Turns[j.turn]
	j.news = turn.Messages()
	j.history = extend(j.history, j.news)
	j.payload, err = j.client.Prepare(client.Request{
		Messages: j.history, MaxTokens: turn.Output, Fields: turn.Fields, KeepText: j.turnsLeft() > 0 || j.scenario.SaveText,
	})
	return err
}

// extend adds a turn's messages. After a reply that had no text they are joined to the
// user's last, since some chat templates refuse two messages in a row from one side.
func extend(history, news []client.Message) []client.Message {
	isUsersText := func(m client.Message) bool { return m.Role == "user" && m.Whole == nil }
	if last := len(history) - 1; last >= 0 && len(news) > 0 && isUsersText(history[last]) && isUsersText(news[0]) {
		history[last].Content += "\n\n" + news[0].Content
		news = news[1:]
	}
	return append(history, news...)
}

func (j *job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	j.mu.Lock()
	j.inFlight[j.seq] = due
	j.peak = max(j.peak, len(j.inFlight))
	j.mu.Unlock()
	j.plan(-1)

	res := j.client.Do(j.flight, j.payload)
	j.judge.checkLength(j.payload, &res)
	rec := j.record(due)
	rec.Held = stats.Time(held)
	j.fill(rec, &res)
	j.addPrompt(rec, &res)
	j.mu.Lock()
	delete(j.inFlight, j.seq)
	j.mu.Unlock()
	j.finished <- finished{rec, res.Gaps, retryAfter(res.Err, j.scenario.Timeout)}

	// A conversation cannot go on without its reply.
	if res.Err != nil {
		j.plan(-j.turnsLeft())
		j.onFailure(res.Err)
		return nil, 0
	}
	if j.turnsLeft() == 0 {
		return nil, 0
	}
	// A reply may be all reasoning, or a tool call. Servers refuse an empty message.
	if strings.TrimSpace(res.Text) != "" {
		j.history = append(j.history, client.Message{Role: "assistant", Content: res.Text})
	}
	j.seq, j.turn = j.seq+1, j.turn+1
	if err := j.prepare(); err != nil {
		j.abort(results.StoppedInput, err)
		return nil, 0
	}
	if j.NoPauses {
		return j, 0
	}
	return j, j.item.Turns[j.turn].Pause
}

func (j *job) onFailure(e *client.Error) {
	switch e.Kind {
	case client.KindClientResources:
		j.abort(results.StoppedResources, fmt.Errorf(
			"this client ran out of files or ports (%s), which is no fault of the server; raise ulimit -n, widen net.ipv4.ip_local_port_range, or lower the load", e.Message))
	case client.KindConnect:
		// Without a pause, a worker would make thousands of failures a second of one outage.
		j.wait(100 * time.Millisecond)
	default:
		if j.Load.Mode == results.Closed { // an open loop keeps its schedule
			j.wait(backOff(e, j.scenario.Timeout))
		}
	}
}

// wait holds this user back, but not beyond the point at which nothing more will be sent.
func (j *job) wait(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-j.sending.Done():
	case <-j.draining:
	}
}

// retryAfter is how long the server asked to be left alone, up to a limit.
func retryAfter(e *client.Error, limit time.Duration) time.Duration {
	if e == nil {
		return 0
	}
	return min(e.RetryAfter, limit)
}

// backOff is how long a user waits after a failure: as long as the server asked or,
// if it turned the request away without saying, a moment that differs from user to user.
func backOff(e *client.Error, limit time.Duration) time.Duration {
	const (
		brief            = 250 * time.Millisecond
		statusOverloaded = 529 // Anthropic's
	)
	if e.RetryAfter > 0 {
		return retryAfter(e, limit)
	}
	if slices.Contains([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded}, e.Status) {
		return brief + rand.N(brief)
	}
	return 0
}

func (j *job) Drop(due time.Time) { j.drop(due, time.Now()) }

func (j *job) drop(due, at time.Time) {
	rec := j.record(due)
	rec.Outcome, rec.End = stats.Unsent, j.at(at)
	j.finished <- finished{Record: rec}
	j.plan(-1 - j.turnsLeft())
}

func (j *job) record(due time.Time) *stats.Record {
	turn := j.item.Turns[j.turn]
	rec := &stats.Record{
		Level: j.index, Seq: j.seq, Class: j.item.Class, Stage: j.stage, Due: j.at(due),
		AskedPrompt: turn.Prompt, AskedOutput: turn.Output, Shared: turn.Shared, Clipped: turn.Clipped,
	}
	if j.payload != nil {
		rec.AskedOutput = j.payload.MaxTokens()
	}
	if j.item.Conversation {
		rec.Turn = j.turn + 1
	}
	return rec
}

// fill copies what the client saw into a record.
func (r *Runner) fill(rec *stats.Record, res *client.Result) {
	at := func(t time.Time) *stats.Time {
		if t.IsZero() {
			return nil
		}
		return new(r.at(t))
	}
	rec.Sent, rec.First, rec.Last, rec.End = at(res.Sent), at(res.First), at(res.Last), r.at(res.End)
	if rec.Reasoned = res.Reasoned; res.Reasoned {
		rec.Answer = at(res.FirstAnswer)
	}
	rec.Connect, rec.ReadLag, rec.Resent, rec.Chunks = stats.Time(res.Connect), stats.Time(res.ReadLag), res.Resent, res.Chunks
	if len(res.Gaps) > 0 {
		rec.MaxGap = new(stats.Time(slices.Max(res.Gaps)))
	}
	rec.PromptTokens, rec.CachedTokens, rec.HiddenTokens = res.Usage.Prompt, res.Usage.Cached, res.Usage.Hidden
	rec.OutputTokens, rec.NoUsage = res.Chunks, true
	if res.Usage.Output != nil {
		rec.OutputTokens, rec.NoUsage = *res.Usage.Output, false
	}
	rec.Server = stats.ServerTimes{
		Queue: stats.Time(res.Server.Queue), Load: stats.Time(res.Server.Load), Prefill: stats.Time(res.Server.Prefill),
		Decode: stats.Time(res.Server.Decode), Total: stats.Time(res.Server.Total),
	}
	rec.FinishReason = r.Target.Name(res.Finish)
	switch {
	case res.Err == nil:
		rec.Outcome = stats.OK
		setPace(rec, res.Pace, at(res.Pace.From))
		return
	case res.Err.Kind == client.KindCancelled:
		rec.Outcome = stats.Cancelled
		return
	case res.Err.Kind == client.KindClientResources:
		rec.Outcome, rec.Sent = stats.Unsent, nil
	default:
		rec.Outcome = stats.Failed
	}
	rec.ErrorKind, rec.Error = &res.Err.Kind, r.Target.Clean(res.Err.Message)
}

// setPace saves the stretch over which ITL is taken, where the record's other fields do not imply it.
func setPace(rec *stats.Record, p client.Pace, from *stats.Time) {
	rec.Withheld = p.Withheld
	_, implied := rec.ITL()
	switch {
	case p.Tokens == 0 && implied:
		rec.ITLTokens = -1
	case p.Tokens > 0 && (!implied || *from != *rec.First || p.Tokens != rec.OutputTokens-rec.HiddenTokens-1):
		rec.ITLTokens, rec.ITLFrom = p.Tokens, from
	}
}

// addPrompt saves the text if that was asked for, and notes whether the server cut the prompt.
func (j *job) addPrompt(rec *stats.Record, res *client.Result) {
	if j.scenario.SaveText {
		var prompt []string
		for _, m := range j.news {
			prompt = append(prompt, m.Content)
		}
		rec.Prompt, rec.Reply = j.Target.Scrub(strings.Join(prompt, "\n")), j.Target.Scrub(res.Text)
	}
	if res.Err != nil || rec.PromptTokens == nil {
		return
	}
	got, window := *rec.PromptTokens, j.Server.Context
	rec.PromptCut = j.judge.promptCut(got, rec.AskedPrompt, j.lastPrompt) || window > 0 && got >= window
	j.lastPrompt = got
}
