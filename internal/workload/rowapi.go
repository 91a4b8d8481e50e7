package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file holds a file's rows against the API that is to carry them.

// batchAPIs are those that the url of an OpenAI batch may name. Chat is first, since its path ends like the next.
var batchAPIs = []client.API{client.Chat, client.Completions, client.Responses}

var notGenerating = regexp.MustCompile(`embed|rerank|moderation`)

// namedAPI reads the address beside a request. Only a batch's is followed: a log may be replayed on any API.
func namedAPI(outer rows.Row, isBatch bool) (client.API, error) {
	f, _ := outer.Take("url", "endpoint", "path", "route", "calltype")
	address := strings.ToLower(f.String())
	named := slices.IndexFunc(batchAPIs, func(api client.API) bool {
		return strings.HasSuffix(address, strings.TrimPrefix(api.Kind().Path, "/"))
	})
	if named < 0 && (isBatch && f.Key == "url" || notGenerating.MatchString(address)) {
		return "", errors.New("the row's url is not one that generates text; keep only chat, completions and responses")
	}
	if named < 0 || !isBatch {
		return "", nil
	}
	return batchAPIs[named], nil
}

// checkSameAPI takes that of the first row for the file's.
func (p parser) checkSameAPI(api client.API) error {
	first := p.api
	if p.found != nil {
		first = cmp.Or(p.found.parser.api, api)
		p.found.parser.api = first
	}
	if api != "" && first != "" && api != first {
		return fmt.Errorf("the row is for the %s API, and those before it for %s; give each API a file, "+
			"and each file a class of a scenario", api, first)
	}
	return nil
}

// addResponsesInput reads the input of a request in the Responses API's own form, which is sent as it is.
func (p parser) addResponsesInput(e *entry, row rows.Row) error {
	input, _ := row.Take("input")
	if input.Blank() {
		return p.addWithoutText(e, row)
	}
	turn := entryTurn{messages: []client.Message{user(input.String())}}
	items, _ := input.List()
	if len(items) > 0 && items[0].IsObject() {
		turn.messages = nil
		for _, item := range items {
			object, _ := item.Object()
			m, err := p.wholeMessage(e, object)
			if err != nil {
				return err
			}
			turn.messages = append(turn.messages, m)
		}
	}
	instructions, _ := row.Get("instructions")
	turn.fieldTokens = tokensIn(instructions.String())
	e.turns = append(e.turns, turn)
	return nil
}

// ChooseAPI returns the API that was asked for, or else the one that the rows name, if any.
func (f *FileInfo) ChooseAPI(asked client.API) (client.API, error) {
	named := f.parser.api
	if named == client.Responses && asked != "" && asked != named {
		return "", fmt.Errorf("the file's rows are in the form of the %s API, which the %s API does not take; "+
			"use --api %[1]s, with a URL that names no other", named, asked)
	}
	return cmp.Or(asked, named), nil
}

// CheckAPI returns an error if a class's API cannot carry the rows that were checked.
func (w *Workload) CheckAPI(class int) error {
	file := &w.Files[class]
	return cmp.Or(
		w.checkCarries(class, file.NeedsChat, file.HasImageCounts),
		w.checkBatches(class, file.ownBatches(w.Servers[class].API.Kind()), file.requests))
}

// checkRow does so for one that is read during the run.
func (w *Workload) checkRow(class int, e entry) error {
	file, kind := &w.Files[class], w.Servers[class].API.Kind()
	own := file.ownBatches(kind)
	own.add(e.turns[0].texts.inputs(kind))
	return cmp.Or(
		w.checkCarries(class, e.needsChat, e.turns[0].images > 0),
		w.checkBatches(class, own, file.requests+1))
}

func (w *Workload) checkCarries(class int, needsChat, countsImages bool) error {
	switch api := w.Servers[class].API; {
	case needsChat && api != client.Chat:
		return fmt.Errorf("the file has tools or media in OpenAI's form, which the %q API cannot carry; "+
			"use --api chat", api)
	case countsImages && api.Kind().TextOnly:
		return fmt.Errorf("the file counts images, which the %q API cannot carry; "+
			"use --api chat, or leave them out with --map image-count=", api)
	}
	return nil
}
