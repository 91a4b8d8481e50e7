package workload

import (
	"fmt"
	"strings"
	"time"
)

// FileOptions say how to read a data set or a trace.
type FileOptions struct {
	// RowModels sends each row to the model that it names.
	RowModels bool
	// Map names the columns that the file's own names do not explain.
	Map Mapping
	// TimeUnit is that of a trace's numbers, and BlockSize the tokens that each of hash_ids stands for.
	// 0 leaves them to the file.
	TimeUnit  time.Duration
	BlockSize int
	// Encoding is that of a text file. Empty means UTF-8, or what a byte-order mark names.
	Encoding string
	// MediaDir is a folder whose files the rows may name, besides those under the file's own.
	MediaDir string
}

// ParseTimeUnit reads a unit such as "ms" or "seconds".
func ParseTimeUnit(text string) (time.Duration, error) {
	unit := unitNamed(strings.ToLower(strings.TrimSpace(text)))
	if unit > 0 {
		return unit, nil
	}
	return 0, fmt.Errorf("%q is not a unit of time; try s, ms, us or ns", text)
}
