//go:build !unix

package runner

import "math"

// OpenFileLimit is how many files this process may open.
func OpenFileLimit() int { return math.MaxInt32 }
