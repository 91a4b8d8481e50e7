//go:build !unix

package runner

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
