package client

import (
	"cmp"
	"math"

	"github.com/go-faster/jx"
)

// Rerank is /v1/rerank, as Cohere and Jina have it.
const Rerank API = "rerank"

var rerankKind = RequestKind{
	API: Rerank, Path: "/rerank", OtherPaths: []string{"/rerank", "/v2/rerank"},
	OtherForm: "texts", // TEI's name for the documents
	Batch:     true, HasQuery: true, TextOnly: true,
	build: rerankBody, expect: expectScores,
	parseWhole: func(e *event, data []byte) error { return e.batch(data, e.score) },
	verify:     (*stream).verifyScores,
}

func rerankBody(r Request, o *Options) object {
	if o.OtherForm {
		return object{"query": r.Query, "texts": r.Inputs}
	}
	return object{"query": r.Query, "documents": r.Inputs}
}

func expectScores(p *Payload, body object, _ Request, _ *Options) {
	documents := inputsOf(body["documents"])
	texts := body["texts"]
	if texts != nil {
		documents = inputsOf(texts)
	}
	p.inputs, p.results = len(documents), len(documents)
	best := cmp.Or(integer(body["top_n"]), integer(body["top_k"])) // the second is Voyage's name
	if best <= 0 || best >= p.inputs {
		return
	}
	p.results = best
	query, _ := decoded(body["query"]).(string)
	for _, document := range documents {
		text, _ := document.(string)
		p.inputBytes = append(p.inputBytes, max(1, len(query)+len(text)))
	}
}

// documentCount is the tokens of one document with the query, on a server that counts each by itself.
type documentCount struct{ index, tokens count }

// score counts a result if it has one.
func (e *event) score() error {
	var own documentCount
	scored := false
	err := e.object(func(key []byte) error {
		switch string(key) {
		case "relevance_score", "score":
			scored = scored || e.dec.Next() == jx.Number
		case "index":
			return e.count(&own.index)
		case "meta_info": // SGLang's
			return e.only("prompt_tokens", func() error { return e.count(&own.tokens) })
		}
		return e.dec.Skip()
	})
	if scored {
		e.results++
	}
	if own.tokens.set {
		e.documents = append(e.documents, own)
	}
	return err
}

func (s *stream) verifyScores() error {
	if !s.counts.prompt.set && s.event.documents != nil {
		s.counts.prompt = count{tokensOfAll(s.event.documents, s.payload.inputBytes), true}
	}
	return s.countResults()
}

// tokensOfAll adds up the documents' counts. A server that was asked for the best few has read all the others too,
// which are taken to have as many tokens for each byte. sizes is nil if all were asked for.
func tokensOfAll(counted []documentCount, sizes []int) int {
	var tokens, countedBytes, allBytes int
	for _, size := range sizes {
		allBytes += size
	}
	for _, document := range counted {
		tokens += document.tokens.n
		if document.index.set && document.index.n < len(sizes) {
			countedBytes += sizes[document.index.n]
		} else if sizes != nil {
			countedBytes += allBytes / len(sizes)
		}
	}
	if len(counted) >= len(sizes) {
		return tokens
	}
	return int(math.Round(float64(tokens) * float64(allBytes) / float64(countedBytes)))
}
