package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/fnv"
	"slices"
)

// This file gives the tokens of requests without writing their text, for predictions.

// Size is one request in tokens.
type Size struct {
	// Prompt includes the earlier turns and their replies.
	Prompt, Output int
	// Blocks are the stretches of the prompt that other requests may begin with too.
	Blocks []Block
	// Shared is the tokens of a system prompt that many requests have.
	Shared int
	// Prefix is the number of its generated prefix, or -1.
	Prefix int
	// Guessed says that some tokens were estimated from the length of a file's text.
	Guessed bool
}

// Block is a stretch of a prompt. Its key stands for all the tokens up to its end.
type Block struct {
	Key uint64
	End int
}

const (
	bytesPerToken = 4
	// turnTokens is about what a chat template puts around a reply and the message after it.
	turnTokens    = 8
	messageTokens = turnTokens / 2
)

// ownTokens are those that the turn adds to its conversation.
func (t *Turn) ownTokens() int {
	return t.tokens + t.entry.fieldTokens + textTokens(t.entry.messages) + len(t.entry.messages)*messageTokens
}

// toolsText is the JSON of the row's own tools, or nothing.
func (t *entryTurn) toolsText() string {
	var text bytes.Buffer
	tools, _ := t.fields["tools"].(json.RawMessage)
	_ = json.Compact(&text, tools) // it fails only if there are none
	return text.String()
}

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text))
	return hash.Sum64()
}

// Sizes gives those of the turns of the arrival that Next returned last.
func (s *Source) Sizes(item Item) []Size {
	if !item.Recorded {
		return s.conversationSizes(item)
	}
	sizes := make([]Size, len(item.Turns))
	for i, turn := range item.Turns {
		size := s.conversationSizes(Item{Turns: item.Turns[i : i+1]})[0]
		if turn.Prefix.Blocks != nil { // they tell more than the row's tools and system prompt
			size.Blocks, size.Shared = turn.Prefix.Blocks, 0
		}
		sizes[i] = size
	}
	return sizes
}

// conversationSizes adds each turn to the history of those before it.
func (s *Source) conversationSizes(item Item) []Size {
	class, server := &s.Classes[item.ClassIndex], &s.Servers[item.ClassIndex]
	first := &item.Turns[0]
	var blocks []Block
	var key uint64
	addBlock := func(id uint64, end int) {
		key = mix(key, id)
		blocks = append(blocks, Block{key, end})
	}

	history := server.ToolTokens
	if class.Tools != nil && history == 0 {
		tools, _ := json.Marshal(class.Tools) // they were read from JSON
		history = len(tools) / bytesPerToken
	}
	ownTools := first.entry.toolsText()
	if ownTools != "" { // they are sent in place of the class's
		history = 0
	}
	if first.prefix >= 0 {
		history += class.PrefixTokens
	}
	if history > 0 {
		addBlock(mix(forPrefixes, uint64(item.ClassIndex), uint64(first.prefix)), history)
	}
	// A log's count is of all that is in its row, so the estimates of its parts must fit in that.
	added, recorded := history, first.entry.recorded
	within := func(end int) int { return min(end, added+cmp.Or(recorded, end)) }
	if ownTools != "" {
		history = within(history + tokensIn(ownTools))
		addBlock(hashOf(ownTools), history)
	}
	shared := history
	messages := first.entry.messages
	if len(messages) > 1 && messages[0].Role == "system" {
		text := readableText(messages[0])
		shared = within(shared + tokensIn(text))
		addBlock(hashOf(text), shared)
	}
	if first.entry.blocks != nil {
		key = mix(key, s.blockKey(item.ClassIndex))
	}
	for i, id := range first.entry.blocks {
		addBlock(id, shared+min((i+1)*first.entry.blockSize, first.tokens))
	}

	sizes := make([]Size, len(item.Turns))
	for i := range item.Turns {
		turn := &item.Turns[i]
		isCounted := i == 0 && recorded > 0
		if isCounted {
			history = added + recorded
		} else {
			history += turn.ownTokens()
		}
		history += class.Images * server.ImageTokens
		size := Size{Prompt: history, Output: turn.Output, Blocks: blocks, Shared: shared, Prefix: first.prefix}
		size.Guessed = !isCounted && (len(turn.entry.messages) > 0 || turn.Batch != nil && turn.Prompt == 0)
		if i+1 == len(item.Turns) || !item.Turns[i+1].BringsCall() {
			history += turn.Output + turnTokens
		}
		if len(sizes) > 1 { // a conversation is one more block, which grows
			size.Blocks = append(slices.Clip(blocks), Block{mix(key, s.id, s.index), size.Prompt + size.Output})
		}
		sizes[i] = size
	}
	return sizes
}
