package workload

import (
	"cmp"
	"fmt"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// addBlocks reads hash_ids, which say what prefixes the rows share.
func (p parser) addBlocks(t *entryTurn, row rows.Row) error {
	f, ok := row.Take(blockKeys...)
	if !ok {
		return nil
	}
	t.blockSize = cmp.Or(p.BlockSize, layoutOf(row).blockSize, mooncakeBlock)
	t.blocks, ok = f.IDs()
	want := (t.prompt + t.blockSize - 1) / t.blockSize
	if !ok && f.IsList() {
		return fmt.Errorf("%s has an empty id; give each block one", f.Name)
	} else if !ok || len(t.blocks) != want && len(t.blocks) > 0 {
		return fmt.Errorf("%s should list %d blocks of %d tokens, and has %d; "+
			"correct it, or give the file's --block-size", f.Name, want, t.blockSize, len(t.blocks))
	}
	return nil
}

// fromBlocks gives each block id its own text, so that a data set's rows share exactly the prefixes that the file's
// did. Another key gives other text.
func (t *entryTurn) fromBlocks(server *Server, tokens int, key uint64) []client.Message {
	p := fillerPrompt{tokens: tokens, blockSize: t.blockSize}
	for i, id := range t.blocks {
		p.blocks, p.ownKey = append(p.blocks, session.Block{ID: id, End: (i + 1) * t.blockSize}), mix(key, id)
	}
	return (&filler{server: server, keyOf: func(b session.Block) uint64 { return mix(key, b.ID) }}).messages(p)
}
