package workload

import (
	"errors"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file finds the request in a row that wraps it, as an OpenAI batch or a gateway's log does.

// wrapping is what was found around a row's request.
type wrapping struct {
	// nested says that the request was an object of its own, and so is exactly what was sent.
	nested bool
	// logged says that the row records a call that was made.
	logged bool
	// batch is the number of the row's first fields that are the body of an OpenAI batch.
	batch int
}

// searchDepth is how many objects deep a request, a time or a reply's length is looked for.
const searchDepth = 3

var (
	requestKeys = []string{"body", "request", "requestbody", "req", "payload", "params", "proxyserverrequest", "input", "inputs", rows.Line}
	endKeys     = []string{"endtime", "endedat", "finishedat", "completedat", "completionstarttime"}
	replyWords  = []string{"resp", "reply", "output", "completion", "result", "answer", "choices", "usage", "chosen", "rejected"}
	secretWords = []string{"header", "authoriz", "authtoken", "apikey", "secret", "password", "cookie", "credential", "accesskey", "accesstoken", "sessiontoken", "bearer"}
)

func hasWord(key string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
}

func isReply(key string) bool { return key == "res" || hasWord(key, replyWords) }

// flatten returns a row in which all that is to be read is at the top, under the keys that are understood.
func (l layout) flatten(row rows.Row) (_ rows.Row, w wrapping, err error) {
	var picked rows.Row
	if len(l.Map) > 0 {
		picked = l.pick(row)
	}
	path := l.requestPath(row)
	for _, key := range path {
		row, w.batch = hoist(row, key)
	}
	w.nested = len(path) > 0
	if steps := strings.Split(l.Map[promptRole], "."); len(steps) > len(path) && w.nested {
		row.Take(rows.Key(steps[len(path)])) // it is among the picked
	}
	if !slices.Equal(path, []string{"body"}) || l.Map.setsPrompt() {
		w.batch = 0
	}
	if w.nested {
		if err := checkEndpoint(row[w.batch:], w.batch > 0); err != nil {
			return nil, w, err
		}
	}
	if f := row.Find("instructions"); f != nil && w.nested && w.batch == 0 { // the Responses API's system prompt
		f.Key = "system"
	}
	row = openSettings(row)
	row, w.logged = openReply(row, w.nested)
	w.logged = w.logged || w.nested && w.batch == 0 || row.Has(endKeys...)
	if len(l.Map) > 0 {
		l.Map.silence(row)
	}
	return append(row, picked...), w, nil
}

// requestPath returns the keys that lead to the request, or none if the row is the request.
func (l layout) requestPath(row rows.Row) []string {
	if column := l.Map[promptRole]; column != "" {
		var path []string
		steps := strings.Split(column, ".")
		for _, step := range steps[:len(steps)-1] {
			f, _ := row.Get(rows.Key(step))
			if row, _ = f.Object(); row == nil {
				break
			}
			path = append(path, f.Key)
		}
		return path
	}
	return findRequest(row, searchDepth)
}

func findRequest(row rows.Row, depth int) []string {
	for _, f := range row {
		object, ok := f.Object()
		if !ok || depth == 0 || f.Key == "" || isReply(f.Key) || hasWord(f.Key, secretWords) {
			continue
		}
		named, hasOwn := slices.Contains(requestKeys, f.Key), row.Has(anyTextKeys...)
		outranked := row.Has(listKeys...) || f.Key != rows.Line && row.Has(rows.Line) || !named
		if hasOwn && outranked && f.Key != "body" {
			continue
		}
		chat, _ := object.Get("messages", "input")
		_, hasChat := messageList(chat.Value)
		if !hasChat {
			if deeper := findRequest(object, depth-1); deeper != nil {
				return append([]string{f.Key}, deeper...)
			}
		}
		mayBeLoose := f.Key == "body" || named && !hasOwn
		if hasChat || !hasOwn && object.Has(rows.Line) || mayBeLoose && object.Has(columnKeys...) {
			return []string{f.Key}
		}
	}
	return nil
}

// hoist replaces an object with its members, which come first. The text around a request is no part of it.
func hoist(row rows.Row, key string) (_ rows.Row, members int) {
	outer := row.Find(key)
	flat, _ := outer.Object()
	members = len(flat)
	outer.Used = true
	flat = append(flat, row...)
	forget(flat[members:], slices.Concat(anyTextKeys, choiceKeys, contextKeys, []string{key}))
	return flat, members
}

func checkEndpoint(outer rows.Row, isBatch bool) error {
	f, ok := outer.Take("url", "endpoint", "path", "route", "calltype")
	address := strings.ToLower(f.String())
	generates := strings.HasSuffix(address, "completions") || strings.HasSuffix(address, "responses")
	if ok && !generates && (isBatch && f.Key == "url" || hasWord(address, []string{"embed", "rerank", "moderation"})) {
		return errors.New("the row's url is not one that generates text; keep only chat, completions and responses")
	}
	if isBatch {
		outer.Take("method")
	}
	return nil
}

var replyTextPaths = []string{
	".choices.0.message.content", ".choices.0.text", ".body.choices.0.message.content", ".body.choices.0.text", ".message.content", ".content", ".text",
}

// openReply adds the lengths that a logged reply reports. Failing those and a limit, the reply's text gives the length.
func openReply(row rows.Row, nested bool) (_ rows.Row, logged bool) {
	for i, f := range row {
		object, ok := f.Object()
		if !ok || f.Used || !nested && !isReply(f.Key) && f.Key != "tokens" {
			continue
		}
		if output, ok := object.Get("output", "completion"); ok && isNumber(output) && strings.HasPrefix(f.Key, "usage") { // as Langfuse names it
			output.Key = replyLengthKeys[0]
			object = rows.Row{output}
		}
		usage := search(object, searchDepth-1, func(r rows.Row) bool { return r.Has(replyLengthKeys...) })
		if output, ok := usage.Get(replyLengthKeys...); ok {
			row[i].Used = true
			if !row.Has(replyLengthKeys...) {
				row = append(row, output)
			}
			if prompt, ok := usage.Get(promptKeys...); ok {
				prompt.Used = true // a row with text does not need it
				row = append(row, prompt)
			}
			return row, true
		}
	}
	if !nested || row.Has(outputKeys...) {
		return row, false
	}
	for _, f := range row {
		for _, path := range replyTextPaths {
			if top, text, ok := lookUp(row, f.Key+path); ok && isReply(f.Key) {
				top.Used = true
				return append(row, rows.Field{Name: f.Name, Key: mappedReply, Value: text}), true
			}
		}
	}
	return row, false
}

// search returns the row, or else the first object within it, that is wanted.
func search(row rows.Row, depth int, wanted func(rows.Row) bool) rows.Row {
	if wanted(row) {
		return row
	}
	for _, f := range row {
		if object, ok := f.Object(); ok && depth > 0 {
			if found := search(object, depth-1, wanted); found != nil {
				return found
			}
		}
	}
	return nil
}

// passOn sends the rest of a batch's body as it is. Its model and its ways of streaming give way to the run's.
func (t *entryTurn) passOn(body rows.Row) {
	replaced := []string{"", "model", "stream", "streamoptions", "n", "messages", rows.Line, "input"}
	for i, member := range body {
		if !member.Used && !slices.Contains(replaced, member.Key) && !slices.Contains(outputKeys, member.Key) && !holdsSecret(member) {
			t.setField(member.Name, member.JSON())
			body[i].Used = true
		}
	}
}

// holdsSecret goes by names, since a log may keep a caller's key or headers in the body.
func holdsSecret(f rows.Field) bool {
	isSecret := func(f rows.Field) bool {
		return f.Key == "key" || f.Key == "token" || f.Key == "auth" || hasWord(f.Key, secretWords)
	}
	object, _ := f.Object()
	isSchema := f.Key == "text" // the Responses API's format, whose members may have any name
	return isSecret(f) || !isSchema && search(object, searchDepth, func(r rows.Row) bool { return slices.ContainsFunc(r, isSecret) }) != nil
}
