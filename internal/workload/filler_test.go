package workload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/workload/session"
)

func TestUnrelatedBlocksDoNotShareHalfAPageOfTheCacheByChance(t *testing.T) {
	const blocks, halfAPage = 20_000, 8
	for from := 320; from < 320+halfAPage; from++ {
		texts := map[string]bool{}
		for key := range uint64(blocks) {
			var text strings.Builder
			writeWords(&text, key, from, from, from+halfAPage)
			texts[text.String()] = true
		}
		assert.Zero(t, blocks-len(texts), "blocks with another's text, from word %d", from)
	}
}

func TestABlocksTextIsTheSameWhereverItIsCut(t *testing.T) {
	const key, start, until = 7, 62, 140
	var whole strings.Builder
	writeWords(&whole, key, start, start, until)
	for cut := start; cut <= until; cut++ {
		var parts strings.Builder
		writeWords(&parts, key, start, start, cut)
		writeWords(&parts, key, start, cut, until)
		assert.Equal(t, whole.String(), parts.String(), "cut at word %d", cut)
	}
}

func TestAPromptIsTheSameHoweverItIsCutIntoBlocks(t *testing.T) {
	write := func(blocks ...session.Block) string {
		server := &Server{Scale: Guess, ForcesLength: true}
		f := &filler{server: server, keyOf: func(b session.Block) uint64 { return b.ID }}
		return f.messages(fillerPrompt{blocks: blocks, tokens: 300})[0].Content
	}
	whole := write(session.Block{ID: 1, End: 200})
	assert.Len(t, strings.Fields(whole), 300)
	assert.Equal(t, whole, write(session.Block{ID: 1, End: 90}, session.Block{ID: 1, End: 200}))
	assert.Equal(t, whole, write(
		session.Block{ID: 1, End: 90}, session.Block{ID: 2, End: 90}, session.Block{ID: 1, End: 200}))
}
