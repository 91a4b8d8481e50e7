package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// sender is what all the jobs of a level need in order to be sent and recorded.
type sender struct {
	*Options
	recorder recorder
	level    *control
	finished chan<- finished

	index                int // of the level
	closedLoop, noPauses bool
	giveUpAfter          time.Duration
	// held is the size of the requests that are built and have not ended.
	held atomic.Int64
}

// finished is a record, with what does not go into it.
type finished struct {
	record     *stats.Record
	gaps       []time.Duration
	retryAfter time.Duration
	// promptBytes is the size of the request, which is known even if the server never counts its tokens.
	promptBytes int
	check       *schemaCheck
}

// job is one arrival. In a conversation it is sent once for each turn.
type job struct {
	sender *sender
	class  *Class
	to     *Endpoint
	item   workload.Item
	offset time.Duration // from the level's start
	stage  int

	seq, turn int
	history   []client.Message
	own       []client.Message // the messages that this turn added
	payload   *client.Payload
	// lastPrompt is the server's count of the turn before.
	lastPrompt int
	// calls are those of the latest reply, which the next turn answers.
	calls []client.ToolCall
	// task is where the conversation stands. It is whole unless the level's limit took some of its turns.
	task      stats.TaskPart
	wholeTask bool
}

func (j *job) turnsLeft() int { return len(j.item.Turns) - j.turn - 1 }

// prepare encodes the current turn, ahead of its due time.
func (j *job) prepare() (err error) {
	turn := j.item.Turns[j.turn]
	r := client.Request{
		MaxTokens: turn.Output, Fields: turn.Fields, KeepText: j.turnsLeft() > 0 || j.sender.SaveText || j.class.Validator != nil,
		Tools: j.class.Tools, MustCall: j.class.MustCall, Schema: j.class.Schema,
	}
	if !j.to.IgnoresRowModels {
		r.Model = turn.Model
	}
	if name := j.sender.SessionHeader; name != "" {
		r.Header = http.Header{}
		r.Header.Set(name, fmt.Sprintf("%s-%d-%d", j.sender.SessionPrefix, j.sender.index, j.seq-j.turn))
	}
	if turn.Batch != nil {
		r.Query, r.Inputs = turn.Batch()
		if j.sender.SaveText {
			j.own = []client.Message{{Content: strings.Join(r.Inputs, "\n")}}
		}
	} else {
		j.own = j.messages(turn)
		j.history = extend(j.history, j.own)
		r.Messages = j.history
	}
	if j.payload, err = j.to.client.Prepare(r); err != nil {
		return err
	}
	if j.turnsLeft() == 0 && !j.sender.SaveText { // the payload has its own copy, and thousands may be in flight
		j.history, j.own = nil, nil
	}
	// How many are in flight in an open loop or a search is not known before it runs.
	if j.sender.held.Add(int64(len(j.payload.Body()))) > workload.MostHeld {
		return fmt.Errorf("stopped at the limit of %d GB of requests in flight; lower the load, or send shorter prompts",
			workload.MostHeld>>30)
	}
	return nil
}

// release counts the current turn as no longer held.
func (j *job) release() {
	if j.payload != nil {
		j.sender.held.Add(-int64(len(j.payload.Body())))
	}
}

// messages answers the calls of the reply before. If there were none, the user speaks.
func (j *job) messages(turn workload.Turn) (messages []client.Message) {
	for i := range j.calls {
		messages = append(messages, client.Message{Role: "tool", Content: turn.ToolResult(i), ResultOf: &j.calls[i]})
	}
	if messages == nil {
		return turn.Messages()
	}
	if turn.FromFile {
		messages = append(messages, turn.Messages()...)
	}
	return messages
}

// extend adds a turn's messages. After a reply that had no text they are joined to the
// user's last, since some chat templates refuse two messages in a row from one side.
func extend(history, more []client.Message) []client.Message {
	isUsersText := func(m client.Message) bool { return m.Role == "user" && m.Whole == nil }
	if last := len(history) - 1; last >= 0 && len(more) > 0 && isUsersText(history[last]) && isUsersText(more[0]) {
		history[last].Content += "\n\n" + more[0].Content
		history[last].Images = slices.Concat(history[last].Images, more[0].Images)
		more = more[1:]
	}
	return append(history, more...)
}

// Send implements [generator.Job].
func (j *job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	s := j.sender
	s.level.started(j.seq, due)
	s.Gate.Sent(j.payload.JSON())
	res, closedEarly := j.exchange(due)
	j.to.validator.checkLength(j.payload, &res)

	rec := j.newRecord(due)
	rec.Held = stats.Time(held)
	s.recorder.fill(rec, j.payload, &res)
	if closedEarly && j.item.Turns[j.turn].AbandonAfter > 0 {
		rec.Outcome = stats.Abandoned
	} else if closedEarly && rec.End-*cmp.Or(rec.Last, &rec.Due) > stats.Time(s.giveUpAfter/2) {
		markStalled(rec)
	}
	if s.SaveText {
		s.recorder.addText(rec, j.own, res.Text)
	}
	// The count of a batch is a sum, and each row's model has a context of its own.
	if res.Err == nil && rec.PromptTokens != nil && rec.Inputs == 0 && rec.Model == "" {
		rec.PromptCut = j.to.validator.promptCut(*rec.PromptTokens, rec.AskedPrompt, j.lastPrompt)
		j.lastPrompt = *rec.PromptTokens
	}
	f := finished{record: rec, gaps: res.Gaps, retryAfter: s.retryAfter(res.Err), promptBytes: len(j.payload.Body())}
	if j.class.Validator != nil && res.Err == nil && res.ToolCalls == nil {
		f.check = &schemaCheck{j.class.Validator, res.Text, res.AtLimit() || rec.OutputTokens >= rec.AskedOutput}
	}
	j.task.Before = rec.End - j.task.Due
	j.release()
	s.level.ended(j.seq)
	s.finished <- f

	if res.Err != nil {
		s.level.addPlanned(-j.turnsLeft()) // a conversation cannot go on without its reply
		s.afterFailure(res.Err)
		return nil, 0
	}
	return j.nextTurn(&res)
}

// exchange sends the turn, and closes it early if its user is one who leaves, or the plan gives it up.
func (j *job) exchange(due time.Time) (_ client.Result, closedEarly bool) {
	ctx := j.sender.level.inFlight
	after := cmp.Or(j.item.Turns[j.turn].AbandonAfter, j.sender.giveUpAfter)
	if after == 0 {
		return j.to.client.Do(ctx, j.payload), false
	}
	waiting, leave := context.WithDeadline(ctx, due.Add(after))
	defer leave()
	res := j.to.client.Do(waiting, j.payload)
	return res, res.Err != nil && res.Err.Kind == client.KindCancelled && errors.Is(waiting.Err(), context.DeadlineExceeded) && ctx.Err() == nil
}

func (j *job) nextTurn(res *client.Result) (_ generator.Job, pause time.Duration) {
	if j.turnsLeft() == 0 {
		return nil, 0
	}
	// A reply may be all reasoning. Servers refuse an empty message.
	j.calls = res.ToolCalls
	if strings.TrimSpace(res.Text) != "" || j.calls != nil {
		j.history = append(j.history, client.Message{Role: "assistant", Content: res.Text, ToolCalls: j.calls})
	}
	j.seq++
	j.turn++
	if err := j.prepare(); err != nil {
		j.sender.level.abort(results.StoppedInput, err)
		return nil, 0
	}
	if j.sender.noPauses {
		return j, 0
	}
	return j, j.item.Turns[j.turn].Pause
}

// Drop implements [generator.Job].
func (j *job) Drop(due time.Time) { j.drop(due, time.Now()) }

func (j *job) drop(due, at time.Time) {
	j.release()
	rec := j.newRecord(due)
	rec.Outcome, rec.End = stats.Unsent, j.sender.recorder.at(at)
	j.sender.finished <- finished{record: rec}
	j.sender.level.addPlanned(-1 - j.turnsLeft())
}

// newRecord starts a record with what was asked.
func (j *job) newRecord(due time.Time) *stats.Record {
	turn := j.item.Turns[j.turn]
	rec := &stats.Record{
		Level: j.sender.index, Seq: j.seq, Class: j.item.Class, Stage: j.stage, Due: j.sender.recorder.at(due),
		AskedPrompt: turn.Prompt, AskedOutput: turn.Output, Shared: turn.Shared, Clipped: turn.Clipped,
	}
	if j.payload != nil {
		describe(rec, j.payload)
	}
	if len(j.class.Endpoints) > 1 {
		rec.Replica = j.to.Replica
	}
	if j.class.Abandon.Share < 1 { // otherwise there are no others to measure
		rec.LeavesAfter = stats.Time(turn.AbandonAfter)
	}
	if turn.Model != "" {
		rec.Model = j.sender.Gate.Name(turn.Model)
	}
	if j.item.Conversation {
		if j.turn == 0 {
			j.task.Due = rec.Due
		}
		j.task.Ends = j.wholeTask && j.turnsLeft() == 0
		rec.Turn, rec.Task = j.turn+1, new(j.task)
	}
	return rec
}
