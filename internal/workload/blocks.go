package workload

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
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

// fromBlocks gives each block id its own text, so that rows share exactly the prefixes that the file's did.
// tokens is the length of the text, and another key gives other text.
func (t entryTurn) fromBlocks(scale Scale, tokens float64, key uint64) string {
	write := func(n int) string {
		var blocks []string
		for i := 0; n > 0; i++ {
			// Rounding each end, and not the size, keeps small blocks from drifting.
			size := min(n, scale.words(float64((i+1)*t.blockSize))-min(i, 1)*scale.words(float64(i*t.blockSize)))
			if size > 0 {
				blocks = append(blocks, words(stream(key, t.blocks[min(i, len(t.blocks)-1)]), size))
			}
			n -= size
		}
		return strings.Join(blocks, " ")
	}
	// The closing instruction would take the place of most of a small block, which a later row may share.
	const smallBlock = 64
	if t.blockSize < smallBlock && tokens-scale.instruction < float64(t.prompt-t.prompt%t.blockSize) {
		return write(scale.words(tokens))
	}
	return scale.fill(tokens, write)
}
