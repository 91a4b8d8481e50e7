package workload

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/loadtest/loadtest/pkg/client"
)

// This file makes the requests of the APIs that take several texts at once.

// rowTexts are the pieces of a row's prompt. A chat gets them joined, and these APIs apart.
type rowTexts struct {
	// query and documents are set if the row has a context for what it asks.
	query     string
	documents []string
	// list is set if the prompt itself is several texts.
	list []string
}

// inputs returns nil if the row is no batch by itself.
func (r *rowTexts) inputs(kind *client.RequestKind) []string {
	if kind.HasQuery {
		return r.documents
	}
	return r.list
}

// ownBatches counts the rows of a file that are batches by themselves, and their inputs.
type ownBatches struct{ rows, inputs int }

func (b *ownBatches) add(inputs []string) {
	if len(inputs) > 0 {
		b.rows++
		b.inputs += len(inputs)
	}
}

func (f *FileInfo) ownBatches(kind *client.RequestKind) ownBatches {
	if kind.HasQuery {
		return f.documents
	}
	return f.lists
}

// BatchSize is the inputs of a class's requests. Where the rows of its file have their own, it is their mean.
func (w *Workload) BatchSize(class int, api client.API) float64 {
	file := &w.Files[class]
	own := file.ownBatches(api.Kind())
	if own.rows == 0 {
		return float64(w.Classes[class].BatchSize)
	}
	singles := file.requests - own.rows
	return float64(own.inputs+singles) / float64(file.requests)
}

// checkBatches refuses to mix rows that are whole batches with batches that are made of rows.
func (w *Workload) checkBatches(class int, own ownBatches, rows int) error {
	kind := w.Servers[class].API.Kind()
	switch {
	case !kind.Batch || own.rows == 0:
	case w.Classes[class].BatchSize > 1:
		return fmt.Errorf("each row of the file is a whole request of the %s API; leave out --batch-size", kind.API)
	case kind.HasQuery && own.rows < rows:
		return fmt.Errorf("some rows of the file have documents for the %s API, and some have none; "+
			"give each its own, or ignore them all with --map context=", kind.API)
	}
	return nil
}

// batch makes an arrival one request with several inputs.
func (s *Source) batch(item Item, lengths *rand.Rand) (_ Item, err error) {
	first, kind := item.Turns[0], s.Servers[item.ClassIndex].API.Kind()
	// A row's settings are those of a chat, which these APIs would refuse.
	request := Turn{Model: first.Model, Clipped: first.Clipped, Shared: first.Shared, entry: new(entryTurn), prefix: -1}
	if first.entry.texts.inputs(kind) != nil {
		request.setOwnBatch(&first, kind)
	} else {
		err = s.gatherBatch(&request, item, lengths)
	}
	item.Turns, item.Conversation = []Turn{request}, false
	return item, err
}

// batchEach makes each turn of a trace's session a batch of its own texts.
func (s *Source) batchEach(turns []Turn, lengths *rand.Rand) {
	for i, turn := range turns {
		one, _ := s.batch(Item{Turns: []Turn{turn}}, lengths) // it fails only in gathering further rows
		turns[i] = one.Turns[0]
		turns[i].Step, turns[i].After, turns[i].Pause = turn.Step, turn.After, turn.Pause
	}
}

// setOwnBatch takes all the texts from one row. The model reads the query before each document.
func (t *Turn) setOwnBatch(row *Turn, kind *client.RequestKind) {
	marked := func(text string) string {
		if row.mark == "" {
			return text
		}
		return row.mark + "\n" + text
	}
	query := ""
	if kind.HasQuery {
		query = marked(row.entry.texts.query)
	}
	var inputs []string
	for _, input := range row.entry.texts.inputs(kind) {
		if !kind.HasQuery {
			input = marked(input)
		}
		inputs = append(inputs, input)
		t.tokens += tokensIn(query) + tokensIn(input) + messageTokens
	}
	t.Inputs = len(inputs)
	t.Batch = func() (string, []string) { return query, inputs }
}

// gatherBatch takes the texts from an arrival and those of its class that would follow it.
// Where the API takes a query and the texts are a file's, the first is the query.
func (s *Source) gatherBatch(request *Turn, first Item, lengths *rand.Rand) error {
	class, kind := &s.Classes[first.ClassIndex], s.Servers[first.ClassIndex].API.Kind()
	firstIsQuery := kind.HasQuery && class.Dataset != "" && !s.synthetic
	texts, size := []Turn{first.Turns[0]}, class.BatchSize
	if firstIsQuery {
		size++
	}
	for tokens := 0; len(texts) < size; {
		s.index++ // so that its text is its own
		next, err := s.nextOf(first.ClassIndex, lengths)
		if err != nil {
			return err
		}
		texts = append(texts, next.Turns[0])
		tokens += next.Turns[0].ownTokens()
		if tokens > maxLength*2 { // chance may take one over the limit, which is of their mean
			return tooLong(float64(tokens))
		}
	}

	for _, text := range texts {
		request.Prompt += text.Prompt
		request.tokens += text.ownTokens()
	}
	queryWords := stream(s.Salt, forText, s.id, s.index, 1)
	request.Inputs = class.BatchSize
	request.Batch = func() (query string, inputs []string) {
		for _, text := range texts {
			inputs = append(inputs, textOf(text.Messages()))
		}
		if firstIsQuery {
			return inputs[0], inputs[1:]
		}
		return words(queryWords, queryLength), inputs
	}
	return nil
}

const queryLength = 8 // words

// Query is one for a batch outside any level.
func Query() string { return words(stream(rand.Uint64()), queryLength) }

func textOf(messages []client.Message) string {
	parts := make([]string, len(messages))
	for i, m := range messages {
		parts[i] = m.Content
	}
	return strings.Join(parts, "\n")
}
