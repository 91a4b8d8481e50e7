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

	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// sender is what all the jobs of a level need in order to be sent and recorded.
type sender struct {
	*Options
	plan     level.Plan
	recorder recorder
	control  *control
	finished chan<- finished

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
	sender  *sender
	arrival level.Arrival
	class   *level.Class
	to      *Endpoint

	turn    int
	history []client.Message
	own     []client.Message // the messages that this turn added
	payload *client.Payload
	// lastPrompt is the server's count of the turn before.
	lastPrompt int
	// calls are those of the latest reply, which the next turn answers.
	calls []client.ToolCall
	// firstDue is when the first turn was due, and previousEnd when the latest ended.
	firstDue, previousEnd stats.Time
}

func (j *job) turnsLeft() int { return len(j.arrival.Turns) - j.turn - 1 }

// prepare encodes the current turn, ahead of its due time.
func (j *job) prepare() (err error) {
	turn := j.arrival.Turns[j.turn]
	r := client.Request{
		MaxTokens: turn.Output, Fields: turn.Fields,
		KeepText: j.turnsLeft() > 0 || j.sender.SaveText || j.class.Validator != nil,
		Tools:    j.class.Tools, MustCall: j.class.MustCall, Schema: j.class.Schema,
	}
	if !j.to.IgnoresRowModels {
		r.Model = turn.Model
	}
	name := j.sender.SessionHeader
	if name != "" {
		r.Header = http.Header{}
		r.Header.Set(name, fmt.Sprintf("%s-%d-%d", j.sender.SessionPrefix, j.sender.plan.Index, j.arrival.Seq))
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
	j.payload, err = j.to.client.Prepare(r)
	if err != nil {
		return err
	}
	if j.turnsLeft() == 0 && !j.sender.SaveText { // the payload has its own copy, and thousands may be in flight
		j.history, j.own = nil, nil
	}
	// How many are in flight in an open loop or a search is not known before it runs.
	if j.sender.held.Add(int64(len(j.payload.Body()))) > workload.MostHeld {
		return fmt.Errorf(
			"stopped at the limit of %d GB of requests in flight; lower the load, or send shorter prompts",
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
	last := len(history) - 1
	if last >= 0 && len(more) > 0 && isUsersText(history[last]) && isUsersText(more[0]) {
		history[last].Content += "\n\n" + more[0].Content
		history[last].Images = slices.Concat(history[last].Images, more[0].Images)
		more = more[1:]
	}
	return append(history, more...)
}

// Send implements [generator.Job].
func (j *job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	s, seq := j.sender, j.arrival.Seq+j.turn
	s.control.started(seq, due)
	s.Gate.Sent(j.payload.JSON())
	res, closedEarly := j.exchange(due)
	j.to.validator.checkLength(j.payload, &res)

	reply := j.newReply(due)
	reply.Held, reply.ClosedEarly = stats.Time(held), closedEarly
	rec := s.recorder.record(j.arrival.Request(j.turn), reply, j.payload, &res)
	j.noteServer(rec)
	// One that the plan gave up has failed if it was silent for half of that time.
	silence := rec.End - *cmp.Or(rec.Last, &rec.Due)
	if closedEarly && rec.Outcome == stats.Cancelled && silence > stats.Time(s.plan.GiveUpAfter/2) {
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
	j.previousEnd = rec.End
	j.release()
	s.control.ended(seq)
	s.finished <- f

	if res.Err != nil {
		s.control.addPlanned(-j.turnsLeft()) // a conversation cannot go on without its reply
		s.afterFailure(res.Err)
		return nil, 0
	}
	return j.nextTurn(&res)
}

// exchange sends the turn, and closes it early if its user is one who leaves, or the plan gives it up.
func (j *job) exchange(due time.Time) (_ client.Result, closedEarly bool) {
	ctx := j.sender.control.inFlight
	after := cmp.Or(j.arrival.Turns[j.turn].AbandonAfter, j.sender.plan.GiveUpAfter)
	if after == 0 {
		return j.to.client.Do(ctx, j.payload), false
	}
	waiting, leave := context.WithDeadline(ctx, due.Add(after))
	defer leave()
	res := j.to.client.Do(waiting, j.payload)
	cancelled := res.Err != nil && res.Err.Kind == client.KindCancelled
	return res, cancelled && errors.Is(waiting.Err(), context.DeadlineExceeded) && ctx.Err() == nil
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
	j.turn++
	if err := j.prepare(); err != nil {
		j.sender.control.abort(results.StoppedInput, err)
		return nil, 0
	}
	if j.sender.plan.NoPauses {
		return j, 0
	}
	return j, j.arrival.Turns[j.turn].Pause
}

// Drop implements [generator.Job].
func (j *job) Drop(due time.Time) { j.drop(due, time.Now()) }

func (j *job) drop(due, at time.Time) {
	j.release()
	request, reply := j.arrival.Request(j.turn), j.newReply(due)
	if j.payload != nil {
		describe(&request, j.payload)
	}
	reply.Outcome, reply.End = stats.Unsent, j.sender.recorder.at(at)
	rec := new(request.Record(&reply))
	j.noteServer(rec)
	j.sender.finished <- finished{record: rec}
	j.sender.control.addPlanned(-1 - j.turnsLeft())
}

// newReply places the current turn in time.
func (j *job) newReply(due time.Time) level.Reply {
	at := j.sender.recorder.at(due)
	if j.turn == 0 {
		j.firstDue = at
	}
	return level.Reply{Due: at, FirstDue: j.firstDue, PreviousEnd: j.previousEnd}
}

// noteServer names the replica and the model, where a run has several.
func (j *job) noteServer(rec *stats.Record) {
	if len(j.sender.Endpoints[j.arrival.ClassIndex]) > 1 {
		rec.Replica = j.to.Replica
	}
	model := j.arrival.Turns[j.turn].Model
	if model != "" {
		rec.Model = j.sender.Gate.Name(model)
	}
}
