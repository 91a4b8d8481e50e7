package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file reads a conversation of which each row is a message. It is one request, unless its rows are numbered
// as MLPerf's are: each reply then ends a turn.

// transcriptKey is that of a numbered conversation's messages. Its dash keeps it apart from any name in a file.
const transcriptKey = "-transcript"

type transcript struct {
	isNumbered bool
	rows       int
	lastTurn   float64
	messages   []map[string]any
	// first has what the first row says of the whole conversation, such as its tools.
	first rows.Row
}

// add keeps the fields of a row that belong to a message.
func (t *transcript) add(row rows.Row, found *findings) error {
	t.rows++
	row.Take(speakerKeys...)
	message := map[string]any{"role": speakerOf(row), "content": ""}
	if content, ok := row.Take(messageTextKeys...); ok {
		message["content"] = content.JSON()
	}
	if id, ok := row.Take("toolcallid"); ok {
		message["tool_call_id"] = id.String()
	}
	if calls, ok := row.Take("toolcalls"); ok {
		message["tool_calls"] = calls.Unquoted().JSON()
	}
	from := len(t.messages)
	t.messages = append(t.messages, message)
	if list, ok := row.Take("toolresults"); ok {
		results, _ := list.List()
		if len(results) == 0 {
			return errors.New(`tool_results is empty; write it like [{"tool_call_id": "c1", "content": "a.txt"}]`)
		}
		t.messages = t.messages[:from]
		for _, item := range results {
			result, _ := item.Object()
			id, _ := result.Get("toolcallid")
			content, _ := result.Get("content")
			t.messages = append(t.messages,
				map[string]any{"role": "tool", "tool_call_id": id.String(), "content": content.JSON()})
		}
	}
	if t.isNumbered {
		if err := t.addNumbered(row, t.messages[from]); err != nil || t.rows == 1 {
			t.first = row
			return err
		}
	}
	found.noteUnused(row)
	return nil
}

func (t *transcript) addNumbered(row rows.Row, message map[string]any) error {
	f, _ := row.Take("turn")
	turn, _ := f.Float()
	if t.rows > 1 && turn < t.lastTurn || t.rows == 1 && message["role"] == "tool" {
		return fmt.Errorf("turn %s is out of its place; sort the file by conversation and turn", f)
	}
	t.lastTurn = turn
	if reasoning, ok := row.Take("reasoningcontent"); ok {
		message["reasoning_content"] = reasoning.JSON()
	}
	if f, ok := row.Take("delayseconds"); ok {
		const longest = 1e6
		seconds, ok := f.Float()
		if !ok || seconds < 0 || seconds > longest {
			return fmt.Errorf("%s %q is not a number from 0 to a million; write it like 0.5",
				f.Name, human.Cut(f.String(), 40))
		}
		message["delay"] = seconds
	}
	return nil
}

// row makes one of the whole conversation.
func (t *transcript) row() (rows.Row, error) {
	data, err := json.Marshal(t.messages)
	messages := rows.Field{Name: "messages", Key: "messages", Value: rows.FromJSON(data)}
	if t.isNumbered {
		messages.Key = transcriptKey
	}
	return append(slices.DeleteFunc(t.first, func(f rows.Field) bool { return f.Used }), messages), err
}

// addTranscript makes a turn of all that comes between two replies. A recorded reply sets the length of its turn.
//
// A trace sends every recorded reply as history. A data set sends the server's own, but for one that calls tools,
// since the recorded results answer only that.
func (p parser) addTranscript(e *entry, list rows.Field) error {
	items, _ := list.List()
	var turn entryTurn
	asks := false
	for _, item := range items {
		object, _ := item.Object()
		if f, ok := object.Get("delay"); ok {
			seconds, _ := f.Float()
			turn.delay = new(time.Duration(seconds*float64(time.Second)) + *cmp.Or(turn.delay, new(time.Duration)))
			object = slices.DeleteFunc(object, func(f rows.Field) bool { return f.Key == "delay" })
		}
		m, err := p.wholeMessage(e, object)
		if err != nil {
			return err
		}
		if m.Role == "assistant" && asks {
			turn.output = max(1, formats.MessageIn(object).Tokens())
			e.turns, turn, asks = append(e.turns, turn), entryTurn{}, false
			if !p.isTrace && !object.Has("toolcalls") {
				continue
			}
		}
		turn.messages, asks = append(turn.messages, m), asks || m.Role == "user" || m.Role == "tool"
	}
	if asks {
		e.turns = append(e.turns, turn)
	} else if e.turns == nil {
		return errors.New("the conversation has no message from a user; add one, or sort the file by conversation")
	}
	for _, t := range e.turns {
		for _, m := range t.messages {
			e.needsChat = e.needsChat || m.Whole != nil
		}
	}
	e.isTranscript = p.isTrace
	return nil
}

// BringsCall reports whether the turn begins with a recorded call of tools, which takes the place of the last reply.
func (t *Turn) BringsCall() bool {
	return t.entry != nil && len(t.entry.messages) > 0 && t.entry.messages[0].Whole["tool_calls"] != nil
}
