package sim

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"net/http"
	"strings"

	"github.com/loadtest/loadtest/internal/base/clock"
)

// This file serves embeddings and reranks. A batch takes one slot for one step, in which all its texts are read.

type batchRequest struct {
	Model      string
	Input      texts
	Query      string
	Documents  texts
	Dimensions int
	TopN       int `json:"top_n"`
}

// texts is a list of strings, or a lone one.
type texts []string

func (t *texts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*t = texts{""}
		return json.Unmarshal(data, &(*t)[0])
	}
	return json.Unmarshal(data, (*[]string)(t))
}

func (e *simulator) embeddings(w http.ResponseWriter, r *http.Request) {
	e.batch(w, r, func(req *batchRequest) []string { return req.Input }, func(req *batchRequest) (string, []object) {
		const usual, most = 8, 4096
		var list []object
		for i, text := range req.Input {
			vector := make([]float32, min(max(cmp.Or(req.Dimensions, usual), 1), most))
			vector[maphash.String(hashSeed, text)%uint64(len(vector))] = 1
			list = append(list, object{"index": i, "object": "embedding", "embedding": vector})
		}
		return "data", list
	})
}

func (e *simulator) rerank(w http.ResponseWriter, r *http.Request) {
	pairs := func(req *batchRequest) (pairs []string) {
		for _, document := range req.Documents {
			pairs = append(pairs, req.Query+" "+document)
		}
		return pairs
	}
	e.batch(w, r, pairs, func(req *batchRequest) (string, []object) {
		var list []object
		for i := range min(len(req.Documents), cmp.Or(req.TopN, len(req.Documents))) {
			list = append(list, object{"index": i, "relevance_score": 1 / float64(1+i)})
		}
		return "results", list
	})
}

func (e *simulator) batch(w http.ResponseWriter, r *http.Request, inputs func(*batchRequest) []string, answer func(*batchRequest) (key string, results []object)) {
	var req batchRequest
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<20)).Decode(&req)
	s := &sequence{ctx: r.Context(), want: 1, wake: make(chan struct{}, 1)}
	longest := 0
	for _, text := range inputs(&req) {
		tokens := len(strings.Fields(text))
		s.prompt.tokens += tokens // with no blocks, since such models keep no prefix cache
		longest = max(longest, tokens)
	}
	// A batch has no token limit by which to tell a preflight, so the first few are spared the faults.
	const spared = 8
	switch fault := e.drawFault(e.batches.Add(1) <= spared); {
	case err != nil:
		refuse(w, http.StatusBadRequest, "bad request: %v", err)
	case req.Model != Model:
		refuse(w, http.StatusNotFound, "model %q not found", req.Model)
	case longest == 0 || longest > e.Context:
		refuse(w, http.StatusBadRequest, "each input needs from 1 to %d tokens", e.Context)
	case refusedBy(w, fault), !clock.Sleep(s.ctx, e.overhead(s)):
	case !e.submit(s):
		refuse(w, http.StatusServiceUnavailable, "the queue is full")
	case s.await() && !spoiledBy(s.ctx, w, fault):
		key, results := answer(&req)
		reply(w, http.StatusOK, object{"model": Model, key: results, "usage": object{"prompt_tokens": s.prompt.tokens, "total_tokens": s.prompt.tokens}})
	}
}
