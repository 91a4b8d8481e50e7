package session

// Recent is a map that forgets what has not been used for long, and so stays within twice its limit.
type Recent[K comparable, V any] struct {
	// Limit is a sum of weights.
	Limit int
	// Weigh is nil if each value weighs 1.
	Weigh func(V) int

	young, old map[K]V
	weight     int
}

// Get renews what it finds. It returns the zero value for a key that it lacks.
func (r *Recent[K, V]) Get(key K) V {
	value, ok := r.young[key]
	if !ok {
		if value, ok = r.old[key]; ok {
			r.Put(key, value)
		}
	}
	return value
}

// Put adds a value, or replaces one.
func (r *Recent[K, V]) Put(key K, value V) {
	if r.young == nil || r.weight >= r.Limit {
		r.young, r.old, r.weight = map[K]V{}, r.young, 0
	}
	if _, ok := r.young[key]; r.Weigh != nil {
		r.weight += r.Weigh(value)
	} else if !ok {
		r.weight++
	}
	r.young[key] = value
}

// NewRecent returns one that holds at least so many of the latest values.
func NewRecent[K comparable, V any](limit int) *Recent[K, V] { return &Recent[K, V]{Limit: limit} }
