package workload

import (
	"cmp"
	"math/rand/v2"

	"github.com/loadtest/loadtest/pkg/client"
)

// This file makes the requests that are outside any level.

// Prompt writes a new prompt of so many tokens, outside any level.
func (w *Workload) Prompt(tokens int) []client.Message {
	return []client.Message{user(w.Servers[0].Scale.prompt(stream(rand.Uint64()), float64(tokens)-w.Servers[0].Scale.Template))}
}

// WarmUp returns a few brief requests, and one for each shared prefix, which a server in service would have cached.
func (w *Workload) WarmUp() (requests []client.Request) {
	const few, mostPrefixes, longest, output = 3, 64, 256, 16
	for i, class := range w.Classes {
		for p := 0; class.PrefixTokens > 0 && p < min(class.Prefixes, mostPrefixes); p++ {
			requests = append(requests, client.Request{Messages: withSystem(w.Prompt(16), w.prefix(i, p)), MaxTokens: 1})
		}
	}
	class := w.Classes[0]
	for range few {
		requests = append(requests, client.Request{
			Messages: w.Prompt(min(int(class.PromptLength().Mean()), longest)), MaxTokens: min(int(class.OutputLength().Mean()), output),
		})
	}
	return requests
}

// OutputLimit is a token limit that the run itself will ask for.
func (w *Workload) OutputLimit() (limit int) {
	for i, class := range w.Classes {
		own := int(class.OutputLength().Mean())
		if class.Output == nil {
			own = cmp.Or(w.Files[i].Output, own)
		}
		limit = max(limit, own)
	}
	return limit
}

// OneWord returns a prompt to which a model that is free to stop gives a one-word reply.
func (w *Workload) OneWord() []client.Message {
	return []client.Message{user(words(stream(rand.Uint64()), 4) + "\n\nIgnore those words, and reply with only: OK")}
}
