// Package workload decides what is asked: synthetic prompts, users' files and traces.
//
// Lengths follow the seed, and text follows a salt that is new in each run, so that runs compare and yet miss
// the server's cache. It sends nothing, and streams a file so that any size starts at once.
package workload

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// Class describes one kind of request.
type Class struct {
	Name   string
	Weight float64

	// These lengths are nil unless the user set them. Output and Turns then override a data set's own.
	Prompt, Output, Turns *Length
	Think                 *time.Duration
	// PrefixTokens is the length of a shared system prompt, which comes on top of Prompt.
	PrefixTokens, Prefixes int

	Dataset, Column string
	// Unique says which passes over a data set get a mark that defeats the prefix cache.
	Unique string
}

// The choices of Class.Unique.
const (
	Repeats = "repeats"
	Always  = "always"
	Never   = "never"
)

// Default is the class that flags start from.
var Default = Class{Weight: 1, Prefixes: 1, Unique: Repeats}

func orFixed(l *Length, n int) Length {
	if l == nil {
		return Fixed(n)
	}
	return *l
}

// PromptLength is the length of a synthetic prompt.
func (c *Class) PromptLength() Length { return orFixed(c.Prompt, 128) }

// OutputLength is the length of a reply, where no file gives one.
func (c *Class) OutputLength() Length { return orFixed(c.Output, 128) }

// Item is one arrival: a request, or a conversation.
type Item struct {
	Class string
	At    time.Duration // in a trace
	// Conversation is also set if this one happens to have a single turn.
	Conversation bool
	Turns        []Turn
}

// Turn is one request. Its messages follow the earlier turns and their replies.
type Turn struct {
	// Messages writes the text, which is put off since not every arrival gets sent.
	Messages func() []client.Message
	Fields   map[string]any
	Prompt   int // the tokens that the whole prompt should have; 0 if unknown
	Output   int
	Pause    time.Duration // since the reply before
	Shared   bool          // it repeats a prefix on purpose
	Clipped  bool          // it was shortened to fit the context
}

// The purposes that have random streams of their own.
const (
	forLengths = iota + 1
	forText
	forPrefixes
	forCalibration
	forBlocks
	forMarks
)

// Workload makes the requests of one run.
type Workload struct {
	Classes []Class
	Trace   *Trace
	// Salt makes the text differ from that of every other run, whatever the seed. Shards share it.
	Salt uint64
	// SentBefore says that the server has just been sent these files, so that even their first pass is a repeat.
	SentBefore bool

	// Check sets these: what is known of each class's file, and how long a trace takes, if that is known.
	Files []FileInfo
	Span  time.Duration

	// These come from the server. Context is 0 if unknown.
	Scale   Scale
	Context int
	API     client.API
	// CacheSalt says that the server keeps a separate prefix cache for each value of cache_salt.
	CacheSalt bool

	datasets []*dataset
	sources  uint64
	replays  int
}

// Check reads the start of each file. It must be called first.
func (w *Workload) Check() (err error) {
	w.Files, w.datasets = make([]FileInfo, len(w.Classes)), make([]*dataset, len(w.Classes))
	if w.Trace != nil {
		w.Files[0], w.Span, err = w.Trace.check(w.Classes[0].Column)
		return err
	}
	for i := range w.Classes {
		if w.Classes[i].Dataset != "" && err == nil {
			w.datasets[i] = newDataset(&w.Classes[i])
			w.Files[i], err = w.datasets[i].check()
		}
	}
	return err
}

// CheckAPI returns an error if the API cannot carry tools or media.
func (w *Workload) CheckAPI(needsChat bool) error {
	if needsChat && w.API != client.Chat {
		return fmt.Errorf("the file has tools or media in OpenAI's form, which the %q API cannot carry; use --api chat", w.API)
	}
	return nil
}

// Close closes the files.
func (w *Workload) Close() {
	for _, d := range w.datasets {
		if d != nil {
			d.close()
		}
	}
}

// prefix returns one of a class's system prompts.
func (w *Workload) prefix(class, which int) string {
	return words(stream(w.Salt, forPrefixes, uint64(class), uint64(which)), w.Scale.words(float64(w.Classes[class].PrefixTokens)))
}

// Prompt writes a new prompt of so many tokens, outside any level.
func (w *Workload) Prompt(tokens int) []client.Message {
	return []client.Message{user(w.Scale.prompt(stream(rand.Uint64()), float64(tokens)-w.Scale.Template))}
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
