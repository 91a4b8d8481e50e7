package client

import (
	"reflect"

	"github.com/go-faster/jx"
)

// This file has the APIs that take a batch of texts and generate nothing: embeddings and rerank.

// Generates reports whether the API makes text, as opposed to vectors or scores.
func (a API) Generates() bool { return a != Embeddings && a != Rerank }

func embeddingsBody(r Request, _ *Options) object { return object{"input": r.Inputs} }

func rerankBody(r Request, o *Options) object {
	if o.RerankTexts {
		return object{"query": r.Query, "texts": r.Inputs}
	}
	return object{"query": r.Query, "documents": r.Inputs}
}

// batchSize counts the inputs of a body, and the results that its reply must have.
func batchSize(body object) (inputs, results int) {
	for _, field := range []string{"input", "documents", "texts"} {
		switch list := reflect.ValueOf(decoded(body[field])); {
		case !list.IsValid():
		// A lone string is one input, and so is a list of token ids.
		case list.Kind() != reflect.Slice || list.Len() > 0 && isNumber(list.Index(0).Interface()):
			inputs = 1
		default:
			inputs = list.Len()
		}
	}
	if top := integer(body["top_n"]); top > 0 {
		return inputs, min(inputs, top)
	}
	return inputs, inputs
}

func isNumber(v any) bool { return v == 0 || v == 0.0 || integer(v) != 0 }

// batch parses a reply of either API. The vectors are passed over, not decoded.
func (e *event) batch(data []byte) error {
	e.reset(data)
	if e.dec.Next() == jx.Array { // TEI's and SGLang's rerank
		return e.array(e.batchResult)
	}
	return e.root(data, func(key []byte) error {
		switch string(key) {
		case "data", "results":
			return e.array(e.batchResult)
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

// batchResult counts a result only if it has a vector or a score.
func (e *event) batchResult() error {
	filled := false
	err := e.object(func(key []byte) error {
		switch string(key) {
		case "embedding":
			vector, err := e.dec.Raw()
			filled = filled || len(vector) > len("null")
			return err
		case "relevance_score", "score":
			filled = filled || e.dec.Next() == jx.Number
		case "meta_info": // SGLang counts each document by itself
			return e.only("prompt_tokens", func() error {
				var own count
				err := e.count(&own)
				e.counts.prompt = count{e.counts.prompt.n + own.n, own.set}
				return err
			})
		}
		return e.dec.Skip()
	})
	if filled {
		e.results++
	}
	return err
}

func (e *event) batchUsage() error {
	err := e.object(func(key []byte) error {
		if string(key) == "prompt_tokens" || string(key) == "input_tokens" || string(key) == "total_tokens" && e.counts.prompt.n == 0 {
			return e.count(&e.counts.prompt)
		}
		return e.dec.Skip()
	})
	e.counts.prompt.set = e.counts.prompt.n > 0 // a gateway that does not count says 0
	return err
}
