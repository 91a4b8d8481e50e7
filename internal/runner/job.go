package runner

import (
	"fmt"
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
	news      int // where this turn's messages start in the history
	payload   *client.Payload
	stage     int
	// lastPrompt is the server's count of the turn before.
	lastPrompt int
}

// finished is a record, with the gaps that do not go into it.
type finished struct {
	*stats.Record
	gaps []time.Duration
}

func (j *job) turnsLeft() int { return len(j.item.Turns) - j.turn - 1 }

func (j *job) prepare() (err error) {
	turn := j.item.Turns[j.turn]
	j.news = len(j.history)
	j.history = append(j.history, turn.Messages()...)
	j.payload, err = j.client.Prepare(client.Request{
		Messages: j.history, MaxTokens: turn.Output, Fields: turn.Fields, KeepText: j.turnsLeft() > 0 || j.scenario.SaveText,
	})
	return err
}

func (j *job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	j.mu.Lock()
	j.inFlight[j.seq] = due
	j.peak = max(j.peak, len(j.inFlight))
	j.mu.Unlock()
	j.plan(-1)

	res := j.client.Do(j.flight, j.payload)
	rec := j.record(due)
	rec.Held = stats.Time(held)
	j.fill(rec, &res)
	j.addPrompt(rec, &res)
	j.mu.Lock()
	delete(j.inFlight, j.seq)
	j.mu.Unlock()
	j.finished <- finished{rec, res.Gaps}

	if res.Err != nil {
		j.onFailure(res.Err)
	}
	// A conversation cannot go on without its reply.
	if res.Err != nil || j.turnsLeft() == 0 {
		j.plan(-j.turnsLeft())
		return nil, 0
	}
	j.history = append(j.history, client.Message{Role: "assistant", Content: res.Text})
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
		select {
		case <-time.After(100 * time.Millisecond):
		case <-j.sending.Done():
		}
	}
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
	switch {
	case res.Err == nil:
		rec.Outcome = stats.OK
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

// addPrompt notes whether the server cut the prompt, which Ollama does without a word.
func (j *job) addPrompt(rec *stats.Record, res *client.Result) {
	if j.scenario.SaveText {
		var prompt []string
		for _, m := range j.history[j.news:] {
			prompt = append(prompt, m.Content)
		}
		rec.Prompt, rec.Reply = j.Target.Hide(strings.Join(prompt, "\n")), j.Target.Hide(res.Text)
	}
	if res.Err != nil || rec.PromptTokens == nil {
		return
	}
	got, window := *rec.PromptTokens, j.Server.Context
	rec.PromptCut = window > 0 && got >= window ||
		j.Server.Scale.Calibrated && (got < rec.AskedPrompt*9/10-3 || got <= j.lastPrompt)
	j.lastPrompt = got
}
