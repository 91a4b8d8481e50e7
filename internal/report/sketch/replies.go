package sketch

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/stats"
)

// BadReply is one that was garbled, wrong or crossed.
type BadReply struct {
	Seq int
	stats.ReplyCheck
	// Text is one harmless line, without the middle of a long reply.
	Text string
}

// keepBad keeps the crossed ones before the others, and then the earliest.
func (l *Level) keepBad(r *stats.Record) {
	const most, eachEnd = 3, 200
	if !r.Check.Bad() || r.Reply == "" {
		return
	}
	text := []rune(human.Line(r.Reply))
	if len(text) > 2*eachEnd {
		text = slices.Concat(text[:eachEnd], []rune(" … "), text[len(text)-eachEnd:])
	}
	l.BadReplies = append(l.BadReplies, BadReply{r.Seq, r.Check, string(text)})
	slices.SortFunc(l.BadReplies, func(a, b BadReply) int {
		if a.Crossed == b.Crossed {
			return cmp.Compare(a.Seq, b.Seq)
		} else if a.Crossed {
			return -1
		}
		return 1
	})
	l.BadReplies = l.BadReplies[:min(most, len(l.BadReplies))]
}
