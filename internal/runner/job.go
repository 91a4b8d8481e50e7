package runner

import (
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/generator"
	"github.com/loadtest/loadtest/pkg/stats"
)

// sender is what all the jobs of a level need in order to be sent and recorded.
type sender struct {
	client    *client.Client
	recorder  recorder
	validator *validator
	level     *control
	finished  chan<- finished

	index                          int // of the level
	closedLoop, noPauses, saveText bool
	// longestWait bounds the time for which a user obeys Retry-After.
	longestWait time.Duration
}

// finished is a record, with what does not go into it.
type finished struct {
	record     *stats.Record
	gaps       []time.Duration
	retryAfter time.Duration
	// promptBytes is the size of the request, which is known even if the server never counts its tokens.
	promptBytes int
}

// job is one arrival. In a conversation it is sent once for each turn.
type job struct {
	sender *sender
	item   workload.Item
	offset time.Duration // from the level's start
	stage  int

	seq, turn int
	history   []client.Message
	own       []client.Message // the messages that this turn added
	payload   *client.Payload
	// lastPrompt is the server's count of the turn before.
	lastPrompt int
}

func (j *job) turnsLeft() int { return len(j.item.Turns) - j.turn - 1 }

// prepare encodes the current turn, ahead of its due time.
func (j *job) prepare() (err error) {
	turn := j.item.Turns[j.turn]
	j.own = turn.Messages()
	j.history = extend(j.history, j.own)
	j.payload, err = j.sender.client.Prepare(client.Request{
		Messages: j.history, MaxTokens: turn.Output, Fields: turn.Fields, KeepText: j.turnsLeft() > 0 || j.sender.saveText,
	})
	return err
}

// extend adds a turn's messages. After a reply that had no text they are joined to the
// user's last, since some chat templates refuse two messages in a row from one side.
func extend(history, more []client.Message) []client.Message {
	isUsersText := func(m client.Message) bool { return m.Role == "user" && m.Whole == nil }
	if last := len(history) - 1; last >= 0 && len(more) > 0 && isUsersText(history[last]) && isUsersText(more[0]) {
		history[last].Content += "\n\n" + more[0].Content
		more = more[1:]
	}
	return append(history, more...)
}

// Send implements [generator.Job].
func (j *job) Send(due time.Time, held time.Duration) (generator.Job, time.Duration) {
	s := j.sender
	s.level.started(j.seq, due)
	res := s.client.Do(s.level.inFlight, j.payload)
	s.validator.checkLength(j.payload, &res)

	rec := j.newRecord(due)
	rec.Held = stats.Time(held)
	s.recorder.fill(rec, &res)
	if s.saveText {
		s.recorder.addText(rec, j.own, res.Text)
	}
	if res.Err == nil && rec.PromptTokens != nil {
		rec.PromptCut = s.validator.promptCut(*rec.PromptTokens, rec.AskedPrompt, j.lastPrompt)
		j.lastPrompt = *rec.PromptTokens
	}
	s.level.ended(j.seq)
	s.finished <- finished{rec, res.Gaps, s.retryAfter(res.Err), j.payload.Size()}

	if res.Err != nil {
		s.level.addPlanned(-j.turnsLeft()) // a conversation cannot go on without its reply
		s.afterFailure(res.Err)
		return nil, 0
	}
	return j.nextTurn(res.Text)
}

func (j *job) nextTurn(reply string) (_ generator.Job, pause time.Duration) {
	if j.turnsLeft() == 0 {
		return nil, 0
	}
	// A reply may be all reasoning, or a tool call. Servers refuse an empty message.
	if strings.TrimSpace(reply) != "" {
		j.history = append(j.history, client.Message{Role: "assistant", Content: reply})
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
		rec.AskedOutput = j.payload.MaxTokens()
	}
	if j.item.Conversation {
		rec.Turn = j.turn + 1
	}
	return rec
}
