package client

import (
	"fmt"
	"reflect"

	"github.com/go-faster/jx"
)

// This file has what the APIs share that take a batch of texts, and give a result for each.

// inputsOf lists the inputs in a body's field. A lone string is one, and so is a list of token ids.
func inputsOf(field any) []any {
	list := reflect.ValueOf(decoded(field))
	if list.Kind() != reflect.Slice || list.Len() == 0 || isNumber(list.Index(0).Interface()) {
		return []any{field}
	}
	inputs := make([]any, list.Len())
	for i := range inputs {
		inputs[i] = list.Index(i).Interface()
	}
	return inputs
}

func isNumber(v any) bool { return v == 0 || v == 0.0 || integer(v) != 0 }

// batch parses a reply, and calls result at each of its results.
func (e *event) batch(data []byte, result func() error) error {
	e.reset(data)
	if e.dec.Next() == jx.Array { // TEI's and SGLang's form
		return e.array(result)
	}
	return e.root(data, func(key []byte) error {
		switch string(key) {
		case "data", "results":
			return e.array(result)
		case "usage":
			return e.batchUsage()
		case "meta": // Cohere's form
			return e.only("tokens", e.batchUsage)
		case "error":
			return e.errorField()
		}
		return e.dec.Skip()
	})
}

func (e *event) batchUsage() error {
	prompt := &e.counts.prompt
	err := e.object(func(key []byte) error {
		switch string(key) {
		case "prompt_tokens", "input_tokens":
			return e.count(prompt)
		case "total_tokens":
			if prompt.n == 0 {
				return e.count(prompt)
			}
		}
		return e.dec.Skip()
	})
	prompt.set = prompt.n > 0 // a gateway that does not count says 0
	return err
}

// countResults takes as many results as were asked for. It also takes one for each input,
// from a server that does not know the field which asks for fewer.
func (s *stream) countResults() error {
	got, want := s.event.results, s.payload.results
	if got == want || got == s.payload.inputs {
		return nil
	}
	return &Error{Kind: KindWrongCount, Message: fmt.Sprintf("the reply has %d results, and should have %d", got, want)}
}
