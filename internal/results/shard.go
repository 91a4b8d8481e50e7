package results

// Shard says which share of a load a run sent. Its levels' loads name the total.
type Shard struct {
	// RunID is the same in all shards of one run.
	RunID string `json:"run_id"`
	Index int    `json:"index"`
	Count int    `json:"count"`
}

// Merged says what a run was put together from. Its lists are of shards' indexes.
type Merged struct {
	RunID   string `json:"run_id"`
	Count   int    `json:"count"`
	Missing []int  `json:"missing"`
	// Interrupted shards sent only the start of their share.
	Interrupted   []int `json:"interrupted"`
	Late          []int `json:"late"`
	ClientLimited []int `json:"client_limited"`
}

// Whole reports whether the run's records are of all the load that it names.
func (m *Method) Whole() bool {
	return (m.Shard == nil || m.Shard.Count == 1) &&
		(m.Merged == nil || len(m.Merged.Missing)+len(m.Merged.Interrupted) == 0)
}

// MostShards bounds the files that a merge holds open.
const MostShards = 1000
