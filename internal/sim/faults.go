package sim

type fault int

const (
	faultError fault = iota
	faultThrottle
	faultErrorEvent
	faultReset
	faultTruncate
	faultMalformed
	faultStall
	noFault
)

var faultKinds = [...]struct{ name, effect string }{
	faultError:      {"error", "get status 500"},
	faultThrottle:   {"throttle", "get status 429"},
	faultErrorEvent: {"error-event", "end halfway with an error event"},
	faultReset:      {"reset", "lose their connection halfway"},
	faultTruncate:   {"truncate", "end halfway without a word"},
	faultMalformed:  {"malformed", "get broken JSON halfway"},
	faultStall:      {"stall", "hang halfway"},
}

// drawFault spares requests for one or two tokens, so that a preflight gets through.
func (e *engine) drawFault(tokens int) fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	draw := e.rng.Float64()
	for kind, share := range e.Faults {
		draw -= share
		if draw < 0 && tokens > 2 {
			return fault(kind)
		}
	}
	return noFault
}
