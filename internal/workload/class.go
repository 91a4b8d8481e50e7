package workload

import (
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
	File            FileOptions
	// Unique says which passes over a data set get a mark that defeats the prefix cache.
	Unique string

	// BatchSize is the inputs or documents of each request, on the APIs that take a batch.
	BatchSize int
	// Images are added to each user's message.
	Images    int
	ImageSize ImageSize
	// Tools, with MustCall, and Schema go with each request.
	Tools    []client.Tool
	MustCall bool
	Schema   *client.Schema
	Abandon  Abandon
}

// The choices of Class.Unique.
const (
	Repeats = "repeats"
	Always  = "always"
	Never   = "never"
)

// Default is the class that flags start from.
var Default = Class{Weight: 1, Prefixes: 1, Unique: Repeats, BatchSize: 1, ImageSize: ImageSize{512, 512}}

func orFixed(l *Length, n int) Length {
	if l == nil {
		return Fixed(n)
	}
	return *l
}

const defaultTokens = 128

// PromptLength is the length of a synthetic prompt.
func (c *Class) PromptLength() Length { return orFixed(c.Prompt, defaultTokens) }

// OutputLength is the length of a reply, where no file gives one.
func (c *Class) OutputLength() Length { return orFixed(c.Output, defaultTokens) }

// Item is one arrival: a request, or a conversation.
type Item struct {
	Class string
	// ClassIndex is its place in Workload.Classes.
	ClassIndex int
	At         time.Duration // in a trace
	// Conversation is also set if this one happens to have a single turn.
	Conversation bool
	Turns        []Turn
}

// Turn is one request. Its messages follow the earlier turns and their replies.
type Turn struct {
	// Messages writes the text, which is put off since not every arrival gets sent.
	Messages func() []client.Message
	Fields   map[string]any
	Model    string // if the row is to go to its own
	Prompt   int    // the tokens that the whole prompt should have; 0 if unknown
	Output   int
	Pause    time.Duration // since the reply before
	Shared   bool          // it repeats a prefix on purpose
	Clipped  bool          // it was shortened to fit the context

	// Batch is set in place of Messages, on the APIs that take one.
	Batch  func() (query string, inputs []string)
	Inputs int
	// ToolResult writes the answer to one of the calls in the reply before. Where there were
	// calls, their results replace Messages, unless those are a file's.
	ToolResult func(call int) string
	FromFile   bool
	// AbandonAfter, if set, is when its user leaves.
	AbandonAfter time.Duration

	// These are what [Source.Sizes] needs: the row, the length if it is synthetic,
	// and which shared prefix it has, or -1.
	entry          *entryTurn
	tokens, prefix int
	// mark goes before a row's text, if that is not to hit the cache.
	mark string
}

// Server is what a class's requests must be fitted to.
type Server struct {
	Scale Scale
	// Context is 0 if unknown.
	Context int
	API     client.API
	// CacheSalt says that the server keeps a separate prefix cache for each value of cache_salt.
	CacheSalt bool
	// ImageTokens is what one image adds to a prompt, and ToolTokens what the tools and the schema do.
	ImageTokens, ToolTokens int
}
