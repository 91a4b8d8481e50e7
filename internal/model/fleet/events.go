package fleet

// An event is something that happens to a request or to a replica.
type event struct {
	at    float64
	index int32 // of the request or the replica
	// version tells the end of a step from an earlier plan for it.
	version int32
	kind    eventKind
}

type eventKind uint8

// Of events at one instant, those of an earlier kind come first.
const (
	sendingEnds eventKind = iota
	scales
	stepEnds
	served
	userIsFree
	pauseEnds
	arrives
	fallsDue
	queues
	givesUp
	stepBegins
)

func (e *event) before(other *event) bool {
	if e.at != other.at {
		return e.at < other.at
	} else if e.kind != other.kind {
		return e.kind < other.kind
	}
	return e.index < other.index
}

// events is a binary heap. container/heap would allocate for each event, and this is a prediction's inner loop.
type events []event

func (h *events) push(e event) {
	*h = append(*h, e)
	all := *h
	for i := len(all) - 1; i > 0 && all[i].before(&all[(i-1)/2]); i = (i - 1) / 2 {
		all[i], all[(i-1)/2] = all[(i-1)/2], all[i]
	}
}

func (h *events) pop() event {
	all := *h
	first, last := all[0], len(all)-1
	all[0], all = all[last], all[:last]
	for i := 0; 2*i+1 < last; {
		child := 2*i + 1
		if child+1 < last && all[child+1].before(&all[child]) {
			child++
		}
		if !all[child].before(&all[i]) {
			break
		}
		all[i], all[child] = all[child], all[i]
		i = child
	}
	*h = all
	return first
}
