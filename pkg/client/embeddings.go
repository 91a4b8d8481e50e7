package client

// Embeddings is OpenAI's /v1/embeddings.
const Embeddings API = "embeddings"

var embeddingsKind = RequestKind{
	API: Embeddings, Path: "/embeddings", Batch: true, TextOnly: true,
	build: func(r Request, _ *Options) object { return object{"input": r.Inputs} },
	expect: func(p *Payload, body object, _ Request, _ *Options) {
		p.inputs = len(inputsOf(body["input"]))
		p.results = p.inputs
	},
	parseWhole: func(e *event, data []byte) error { return e.batch(data, e.vector) },
	verify:     (*stream).countResults,
}

// vector counts a result if it has one. The numbers are passed over, not decoded.
func (e *event) vector() error {
	return e.only("embedding", func() error {
		vector, err := e.dec.Raw()
		if len(vector) > len("null") {
			e.results++
		}
		return err
	})
}
