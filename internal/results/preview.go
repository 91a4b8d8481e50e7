package results

import "time"

// Preview is what --dry-run shows. It is never saved.
type Preview struct {
	Method Method
	// Files say what was understood of each.
	Files    []string
	Requests []PreviewRequest
}

// PreviewRequest is the first request of an arrival.
type PreviewRequest struct {
	URL, Class string
	// Due is set in a trace.
	Due   *time.Duration
	Turns int
	// Body is JSON, without its secrets and with its images cut short.
	Body string
}
