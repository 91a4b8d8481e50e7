// Package bins keeps sums over time in bounded memory, however long the time.
//
// It knows nothing of requests, so that the public packages can use it.
package bins

import (
	"cmp"
	"time"
)

// Line cuts time into equal bins, and doubles their width when it outgrows them. The zero value is ready to use.
type Line[T any, P interface {
	*T
	Merge(*T)
}] struct {
	// Width is that of a bin. It may be set before the first use.
	Width time.Duration
	// Most is the number of bins at which they are merged in pairs; 2048 if it is not set.
	Most int
	All  []T
}

const (
	most      = 2048
	narrowest = 100 * time.Microsecond
)

// At returns the bin of an offset. It is valid until the next call.
func (l *Line[T, P]) At(offset time.Duration) *T {
	offset, l.Width = max(offset, 0), max(l.Width, narrowest)
	for offset/l.Width >= time.Duration(cmp.Or(l.Most, most)) {
		var bin, empty T // outside the loop, since Merge moves bin to the heap
		for i := range l.All {
			bin, l.All[i] = l.All[i], empty
			P(&l.All[i/2]).Merge(&bin)
		}
		l.All, l.Width = l.All[:(len(l.All)+1)/2], l.Width*2
	}
	i := int(offset / l.Width)
	if i >= len(l.All) {
		l.All = append(l.All, make([]T, i+1-len(l.All))...)
	}
	return &l.All[i]
}
