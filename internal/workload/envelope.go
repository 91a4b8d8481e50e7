package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file opens a row that wraps its request, as an OpenAI batch or a gateway's log does.

// wrapping is what was found around a row's request.
type wrapping struct {
	// nested says that the request was an object of its own, and so is exactly what was sent.
	nested bool
	// logged says that the row records a call that was made.
	logged bool
	// batch is the number of the row's first fields that are the body of an OpenAI batch.
	batch int
	// api is the one that a batch's url names.
	api client.API
}

var (
	// requestPaths are where a row may keep its request. One that is anywhere else needs --map.
	requestPaths = [][]string{
		{"body"}, {"request", "body"}, {"request"}, {"requestbody"},
		{"proxyserverrequest", "body"}, {"proxyserverrequest"}, // LiteLLM
		{"input"}, {rows.Line},
	}
	// These are paths within a logged reply.
	usagePaths     = []string{"", ".usage", ".body.usage"}
	replyTextPaths = []string{
		".choices.0.message.content", ".choices.0.text", ".body.choices.0.message.content", ".body.choices.0.text",
		".message.content", ".content", ".text",
	}
	endKeys = []string{"endtime", "endedat", "finishedat", "completedat", "completionstarttime"}

	replyName  = regexp.MustCompile(`^res$|^tokens$|resp|reply|output|completion|result|answer|choices|usage`)
	secretName = regexp.MustCompile(`^(key|token|auth)$|header|authoriz|apikey|secret|password|cookie|credential|` +
		`bearer|accesskey|(auth|access|session)token`)
)

// flatten returns a row in which all that is to be read is at the top, under the plain names.
func (p parser) flatten(raw rows.Row) (row rows.Row, w wrapping, err error) {
	picked := p.pick(raw)
	path := p.requestPath(raw)
	row = raw
	for _, key := range path {
		row, w.batch = hoist(row, key)
	}
	w.nested = len(path) > 0
	if !slices.Equal(path, []string{"body"}) || p.Map.setsPrompt() {
		w.batch = 0
	}
	if w.nested {
		steps := strings.Split(p.Map[promptRole], ".")
		if len(steps) > len(path) {
			row.Take(rows.Key(steps[len(path)])) // it is among the picked
		}
		w.api, err = namedAPI(row[w.batch:], w.batch > 0)
		if err := cmp.Or(err, p.checkSameAPI(w.api)); err != nil {
			return nil, w, err
		}
		if w.batch > 0 {
			row[w.batch:].Take("method")
		}
		f := row.Find("instructions")
		if f != nil && w.api != client.Responses { // that API's system prompt
			f.Key = "system"
		}
	}
	row, hasReply := openReply(openSettings(row), w.nested)
	w.logged = hasReply || w.nested && w.batch == 0 || row.Has(endKeys...)
	p.Map.silence(row)
	row = append(row, picked...)
	if p.found.isEarlyRow() && !row.Has(transcriptKey) {
		err = p.refuseLookalikes(raw, row, w)
	}
	return row, w, err
}

// requestPath returns the keys that lead to the request, or none if the row is the request.
func (p parser) requestPath(row rows.Row) (path []string) {
	if column := p.Map[promptRole]; column != "" {
		steps := strings.Split(column, ".")
		for _, step := range steps[:len(steps)-1] {
			row = objectAt(row, rows.Key(step))
			if row == nil {
				break
			}
			path = append(path, rows.Key(step))
		}
		return path
	}
	for _, path := range requestPaths {
		object := objectAt(row, path...)
		if object != nil && isRequest(object, path[0], row) {
			return path
		}
	}
	return nil
}

func objectAt(row rows.Row, keys ...string) rows.Row {
	for _, key := range keys {
		f, _ := row.Get(key)
		row, _ = f.Object()
	}
	return row
}

// isRequest weighs an object under one of a row's keys against what the row itself asks.
func isRequest(object rows.Row, key string, row rows.Row) bool {
	if key == "body" || !row.Has(promptKeys...) {
		return object.Has(promptKeys...) || object.Has(promptLengthKeys...)
	}
	chat, _ := object.Get("messages", "input")
	_, isChat := messageList(chat.Value)
	return isChat && !row.Has(listKeys...) && (key == rows.Line || !row.Has(rows.Line))
}

// hoist replaces an object with its members, which come first. The text around a request is no part of it.
func hoist(row rows.Row, key string) (_ rows.Row, members int) {
	outer := row.Find(key)
	flat, _ := outer.Object()
	members = len(flat)
	outer.Used = true
	flat = append(flat, row...)
	forget(flat[members:], slices.Concat(promptKeys, choiceKeys, contextKeys, []string{key}))
	return flat, members
}

// openReply adds the lengths that a logged reply reports. Failing those and a limit, its text gives the length.
func openReply(row rows.Row, nested bool) (_ rows.Row, found bool) {
	var replies []string
	for _, f := range row {
		if !f.Used && f.IsObject() && replyName.MatchString(f.Key) {
			replies = append(replies, f.Key)
		}
	}
	for _, key := range replies {
		if output, prompt, ok := usageIn(row, key); ok {
			row.Take(key)
			if !row.Has(replyLengthKeys...) {
				row = append(row, output)
			}
			prompt.Used = true // with text, only a prediction needs it
			return append(row, prompt), true
		}
	}
	if !nested || row.Has(outputKeys...) {
		return row, false
	}
	for _, key := range replies {
		for _, path := range replyTextPaths {
			if reply, text, ok := lookUp(row, key+path); ok {
				reply.Used = true
				return append(row, rows.Field{Name: reply.Name, Key: mappedReply, Value: text}), true
			}
		}
	}
	return row, false
}

// usageIn finds the counts of tokens in the reply that is under a key.
func usageIn(row rows.Row, key string) (output, prompt rows.Field, ok bool) {
	for _, path := range usagePaths {
		_, value, _ := lookUp(row, key+path)
		usage, _ := value.Object()
		f := usage.Find("output", "completion")
		if f != nil && isNumber(*f) && strings.HasPrefix(key, "usage") {
			f.Key = replyLengthKeys[0] // as Langfuse names it
		}
		if output, ok := usage.Get(replyLengthKeys...); ok {
			prompt, _ = usage.Get(promptLengthKeys...)
			return output, prompt, true
		}
	}
	return output, prompt, false
}

// passOn sends the rest of a batch's body as it is. Its model and its ways of streaming give way to the run's.
func (t *entryTurn) passOn(body rows.Row) {
	replaced := []string{"", "model", "stream", "streamoptions", "n", "messages", rows.Line, "input"}
	for i, member := range body {
		isReplaced := slices.Contains(replaced, member.Key) || slices.Contains(outputKeys, member.Key)
		if !member.Used && !isReplaced && !holdsSecret(member) {
			t.setField(member.Name, member.JSON())
			body[i].Used = true
		}
	}
}

// holdsSecret goes by names, since a log may keep a caller's key or headers in the body.
func holdsSecret(f rows.Field) bool {
	object, _ := f.Object()
	isSchema := f.Key == "text" // the Responses API's format, whose members may have any name
	return secretName.MatchString(f.Key) || !isSchema && slices.ContainsFunc(object, holdsSecret)
}
