package engine

// Request is one request inside an engine. The caller sets the first group of fields.
type Request struct {
	Prompt, Output int
	// Blocks are what the prefix cache may know of the prompt. They may reach into the reply.
	Blocks []Block
	// Reusable is the tokens that any prefix cache would have, where the blocks are not known.
	Reusable int
	// Owner is the caller's, to find its own request again.
	Owner any

	// Cached tokens needed no prefill.
	Cached int
	// These are when it joined the queue and left it, and when it made its first and its last token.
	Queued, Started, First, Last float64
	LongestGap                   float64

	state state
	// order says which of the running came last, and is 0 until it first runs.
	order int
	// read of its toRead tokens are in the KV cache. After a preemption, those include its own output.
	read, toRead int
	// claim is the KV cache that was set aside when it was let in, and left what it left there when it was preempted.
	claim int
	left  *segment
	// made is its tokens as of the decoding step numbered since, and lastStep is the one that ends it.
	made, since, lastStep int
	// heapIndex is its place among the decoding requests.
	heapIndex int
	// paused is when it last made a token, unless it is decoding.
	paused float64
}

type state int

const (
	waiting state = iota
	prefilling
	decoding
	gone
)

// byLastStep is a heap of the decoding requests, with the first to end on top.
type byLastStep []*Request

func (h byLastStep) Len() int           { return len(h) }
func (h byLastStep) Less(i, j int) bool { return h[i].lastStep < h[j].lastStep }

func (h byLastStep) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *byLastStep) Push(x any) {
	r := x.(*Request)
	r.heapIndex = len(*h)
	*h = append(*h, r)
}

func (h *byLastStep) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}
