package session

// recent is a map that forgets what has not been used for long, and so stays within twice its limit.
type recent[K comparable, V any] struct {
	young, old    map[K]V
	weight, limit int
}

// get renews what it finds. weigh is nil if each value weighs 1.
func (r *recent[K, V]) get(key K, weigh func(V) int) V {
	value, ok := r.young[key]
	if ok {
		return value
	}
	if value, ok = r.old[key]; ok && weigh != nil {
		r.put(key, value, weigh(value))
	} else if ok {
		r.put(key, value, 1)
	}
	return value
}

func (r *recent[K, V]) put(key K, value V, weight int) {
	if r.young == nil || r.weight >= r.limit {
		r.young, r.old, r.weight = map[K]V{}, r.young, 0
	}
	r.young[key] = value
	r.weight += weight
}

// Recent is such a map for other packages. Each value weighs 1.
type Recent[K comparable, V any] struct{ recent[K, V] }

// NewRecent returns one that holds at least so many of the latest values.
func NewRecent[K comparable, V any](limit int) *Recent[K, V] {
	return &Recent[K, V]{recent[K, V]{limit: limit}}
}

// Get gives the zero value for a key that is unknown or forgotten.
func (r *Recent[K, V]) Get(key K) V { return r.get(key, nil) }

// Put sets a key's value.
func (r *Recent[K, V]) Put(key K, value V) { r.put(key, value, 1) }
