package workload

import "math/rand/v2"

// complete adds to an arrival what its kind of request needs besides text.
func (s *Source) complete(item Item, _ *rand.Rand, err error) (Item, error) { return item, err }
