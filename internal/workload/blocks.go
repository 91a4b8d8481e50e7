package workload

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// The tokens that each of hash_ids stands for in the published traces.
const (
	mooncakeBlock = 512
	bailianBlock  = 16
)

func isBailian(row rows.Row) bool { return hasKey(row, "parentchatid") }

// addBlocks reads hash_ids, which say what prefixes the rows share.
func (l layout) addBlocks(t *entryTurn, row rows.Row) error {
	f, ok := row.Take(blockKeys...)
	if !ok {
		return nil
	}
	t.blockSize = cmp.Or(l.BlockSize, mooncakeBlock)
	if isBailian(row) {
		t.blockSize = cmp.Or(l.BlockSize, bailianBlock)
	}
	ids, isList := f.List()
	if want := (t.prompt + t.blockSize - 1) / t.blockSize; !isList || len(ids) != want && len(ids) > 0 {
		return fmt.Errorf("%s should list %d blocks of %d tokens, and has %d; correct it, or give the file's --block-size", f.Name, want, t.blockSize, len(ids))
	}
	for _, id := range ids {
		n, err := rows.Field{Name: f.Name, Value: id}.Count()
		if err != nil {
			return err
		}
		t.blocks = append(t.blocks, n)
	}
	return nil
}

// fromBlocks gives each block id its own text, so that rows share exactly the prefixes that the file's did.
// room is the tokens of the text, and another key gives other text.
func (t entryTurn) fromBlocks(scale Scale, room float64, key uint64) string {
	write := func(n int) string {
		var blocks []string
		for i := 0; n > 0; i++ {
			// Rounding each end, and not the size, keeps small blocks from drifting.
			size := scale.words(float64((i+1)*t.blockSize)) - min(i, 1)*scale.words(float64(i*t.blockSize))
			if size = min(n, size); size > 0 {
				blocks = append(blocks, words(stream(key, uint64(t.blocks[min(i, len(t.blocks)-1)])), size))
			}
			n -= size
		}
		return strings.Join(blocks, " ")
	}
	// The closing instruction would take the place of most of a small block, which a later row may share.
	const smallBlock = 64
	if t.blockSize < smallBlock && room-scale.instruction < float64(t.prompt-t.prompt%t.blockSize) {
		return write(scale.words(room))
	}
	return scale.fill(room, write)
}
