package workload

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/workload/session"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file makes the arrivals of a level from the plays of a trace's sessions.

var errAllTooLong = errors.New("every request of the trace is longer than the context; " +
	"make them fit with --shrink, or use --too-long clip")

// replayState is that of a level that plays a trace.
type replayState struct {
	Playback
	player player
	// pass counts the levels that have played the trace before.
	pass int
	// ready were made before the level began, and err is what follows them.
	ready []Item
	err   error
	// history is sent before the level, unmeasured.
	history []pastRequest

	sessions int
	cache    endlessCache
	// unfinished are the sessions of which a further part is to come.
	unfinished map[playID]*played
}

type playID struct{ session, copy int }

// played is what the parts of one play of a session have in common.
type played struct {
	number, steps int
	filler        *filler
	// marked has, for each length of a common prefix, the first message that is past it.
	marked map[int]int
	// replyEnds has the length of each reply, by the position at which it ends.
	replyEnds map[int]int
}

type pastRequest struct {
	Item
	age time.Duration
}

// Replay starts a level that plays the trace. The first session is found now, before the level's clock starts.
func (w *Workload) Replay(seed uint64, p Playback) *Source {
	if w.Stretch != nil && p.Sessions == 0 {
		p.Typical = w.typicalInStretch
	}
	s := w.Source(seed)
	s.replay = &replayState{Playback: p, pass: w.replays, unfinished: map[playID]*played{}}
	w.replays++
	r := s.replay
	r.player, r.err = w.newPlayer(p, stream(seed, forPlays))
	for r.err == nil && (len(r.ready) == 0 || r.ready[len(r.ready)-1].Joined) {
		var item Item
		if item, r.err = s.nextPlayed(); r.err == nil {
			r.ready = append(r.ready, item)
		}
	}
	return s
}

// History has the requests that the sessions under way at the level's start have already made, the oldest first.
// Sent beforehand, they leave the server's cache as it would be by then.
func (s *Source) History() (items []Item) {
	if s.replay == nil {
		return nil
	}
	slices.SortStableFunc(s.replay.history, func(a, b pastRequest) int { return cmp.Compare(b.age, a.age) })
	for _, past := range s.replay.history {
		items = append(items, past.Item)
	}
	s.replay.history = nil
	return items
}

func (s *Source) nextReplayed() (Item, error) {
	r := s.replay
	if len(r.ready) > 0 {
		item := r.ready[0]
		r.ready[0], r.ready = Item{}, r.ready[1:]
		return item, nil
	}
	if r.err != nil {
		return Item{}, r.err
	}
	return s.nextPlayed()
}

// nextPlayed passes over the sessions that have nothing left to send.
func (s *Source) nextPlayed() (Item, error) {
	for firstPass := -1; ; {
		p, err := s.replay.player.next()
		s.Skipped += s.replay.player.takeFailed()
		if err != nil {
			return Item{}, err
		}
		// A closed loop would otherwise go round for ever.
		if firstPass < 0 {
			firstPass = p.copy
		} else if s.replay.Sessions > 0 && p.copy > firstPass+1 {
			return Item{}, errAllTooLong
		}
		s.index++
		lengths := stream(s.seed, forLengths, s.index)
		item, err := s.arrivalOf(p, lengths)
		if err != nil || len(item.Turns) > 0 {
			return s.complete(item, lengths, err)
		}
	}
}

// arrivalOf makes a turn of each request that is still to be sent.
func (s *Source) arrivalOf(p play, lengths *rand.Rand) (Item, error) {
	state := s.stateOf(p)
	item := Item{
		Class: s.Classes[0].Name, At: p.at, Session: state.number, Recorded: true,
		Conversation: s.Files[0].HasSessions || len(p.Requests) > 1 || p.Resumes || p.Continues,
		Joined:       p.joinedAt > 0, Resumes: state.steps > 0, Continues: p.Continues && s.replay.Sessions == 0,
	}
	requests, past := slices.Clone(p.Requests), make([]bool, len(p.Requests))
	var times timeline
	if item.Joined {
		times = timelineOf(requests, s.replay.Typical)
		requests, past = joinAt(requests, times, p.joinedAt)
	}

	turns, leftOut := make([]Turn, len(requests)), slices.Clone(past)
	for i := range requests {
		var e entry
		if p.entries != nil {
			e = p.entries[i]
			if err := s.checkRow(0, e); err != nil {
				return Item{}, p.place.Wrap(err)
			}
		}
		var fits bool
		turns[i], fits = s.turnOf(&requests[i], e, p.copy, state, lengths)
		if !fits && !past[i] {
			s.Skipped++
		}
		leftOut[i] = past[i] || !fits
	}
	if item.Joined {
		s.noteHistory(requests, turns, past, times, p.joinedAt)
	}
	waits := waitsWithout(requests, leftOut)
	for i, turn := range turns {
		if !leftOut[i] {
			turn.After, turn.Pause = waits[len(item.Turns)].after, waits[len(item.Turns)].pause
			item.Turns = append(item.Turns, turn)
		}
	}
	return item, nil
}

func (s *Source) noteHistory(requests []session.Request, turns []Turn, past []bool, t timeline, now time.Duration) {
	for _, i := range history(requests, past) {
		turn := turns[i]
		if turn.Messages == nil { // it is too long
			continue
		}
		turn.Output, turn.KeepReply = 1, nil // reading the prompt is what fills the cache
		item := Item{Class: s.Classes[0].Name, Session: s.replay.sessions, Recorded: true, Turns: []Turn{turn}}
		s.replay.history = append(s.replay.history, pastRequest{item, now - t[i].end})
	}
}

// stateOf numbers a play, unless it goes on from an earlier part.
func (s *Source) stateOf(p play) *played {
	r, id := s.replay, playID{p.Number, p.copy}
	state := r.unfinished[id]
	if state == nil {
		r.sessions++
		// Blocks have new text in each level, so that the only hits in the server's cache are those of the trace.
		level, copy := mix(s.Salt, forBlocks, s.id), uint64(p.copy)
		keyOf := func(b session.Block) uint64 {
			if b.Common {
				return mix(level, 0, b.ID)
			}
			return mix(level, copy, b.ID)
		}
		state = &played{number: r.sessions, filler: &filler{server: &s.Servers[0], keyOf: keyOf}}
		state.marked, state.replyEnds = map[int]int{}, map[int]int{}
	}
	delete(r.unfinished, id)
	if p.Continues && r.Sessions == 0 {
		r.unfinished[id] = state
	}
	return state
}

// turnOf reports false for a request that is to be skipped as too long. e is its row, if it had more than lengths.
func (s *Source) turnOf(
	r *session.Request, e entry, copy int, state *played, lengths *rand.Rand,
) (_ Turn, fits bool) {
	state.steps++
	var row entryTurn
	if e.turns != nil {
		row = e.turns[0]
	}
	hasText := row.prompt == 0 && len(row.messages) > 0
	if output := s.Classes[0].Output; output != nil {
		r.Output = output.Draw(lengths)
	}
	tooLong := !hasText && s.isTooLong(r)
	if tooLong && s.Trace.TooLong == Skip {
		return Turn{}, false
	} else if tooLong {
		s.clip(r)
	}
	row.output, row.blocks = r.Output, nil
	if !hasText {
		row.prompt = r.Prompt
	}

	turn := s.item(0, entry{turns: []entryTurn{row}}, lengths, s.mark(0, s.replay.pass)).Turns[0]
	turn.Output = cmp.Or(r.Output, turn.Output)
	r.Output = turn.Output
	turn.Step, turn.Clipped = state.steps, tooLong
	turn.Prefix = Prefix{Prompt: r.Prompt, Blocks: cacheBlocks(r.Blocks, r.Prompt, state.filler.keyOf)}
	for _, b := range r.Blocks {
		if b.Common {
			turn.Prefix.Common = min(b.End, r.Prompt)
		}
	}
	// The server's cache has the reply too, and the next prompt may hold it. One with text holds the recorded reply.
	var reply *heldReply
	if s.Files[0].HasSessions && !hasText {
		reply = state.filler.place(r)
	}
	turn.Prefix.Reusable = s.replay.cache.add(turn.Prefix.Blocks)
	turn.Prefix.Reply = state.replyEnds[turn.Prefix.Reusable]
	if n := len(turn.Prefix.Blocks); reply != nil {
		turn.Prefix.Blocks[n-1].End += r.Output
		s.replay.cache.add(turn.Prefix.Blocks)
		state.replyEnds[r.Prompt+r.Output] = r.Output
	}
	turn.Shared = turn.Prefix.Reusable > 0 || turn.Prefix.Common > 0 || !hasText && len(r.Blocks) > 0

	if hasText {
		s.markCopy(&turn, copy, state)
		return turn, true
	}
	before, prompt := row.messages, fillerPrompt{
		blocks: r.Blocks, tokens: r.Prompt - row.images*s.Servers[0].ImageTokens, blockSize: row.blockSize,
		ownKey: mix(s.Salt, forText, s.id, s.index, uint64(state.steps)),
	}
	turn.Messages = func() []client.Message { return slices.Concat(before, state.filler.messages(prompt)) }
	if reply != nil {
		turn.KeepReply = func(text string) { state.filler.setReply(reply, text) }
	}
	return turn, true
}

// room is the tokens that a prompt and its reply may have together.
func (s *Source) room() int {
	const spare = 8 // tokens, since a prompt may come out a few long
	return s.Servers[0].Context - spare
}

func (s *Source) isTooLong(r *session.Request) bool {
	return s.Servers[0].Context > 0 && s.Trace.TooLong != Send && r.Prompt+r.Output > s.room()
}

func (s *Source) clip(r *session.Request) {
	r.Output = max(1, min(r.Output, max(s.room()/2, s.room()-r.Prompt)))
	r.Prompt = max(1, min(r.Prompt, s.room()-r.Output))
}

// markCopy puts a few words into a copy's text, after the messages that sessions have in common.
// From there on it misses the original in the server's cache.
func (s *Source) markCopy(turn *Turn, copy int, state *played) {
	if copy == 0 {
		return
	}
	common := turn.Prefix.Common
	at, known := state.marked[common]
	if !known { // the place is an estimate, and must be the same in every step
		at = firstMessagePast(turn.entry, float64(common)/float64(max(1, turn.Prefix.Prompt)))
		state.marked[common] = at
	}
	original, mark := turn.Messages, words(stream(s.Salt, forCopies, s.id, uint64(copy)), markWords)
	turn.mark = mark + turn.mark
	turn.Messages = func() []client.Message {
		messages := original()
		at := min(at, len(messages)-1)
		return slices.Concat(messages[:at], prepend(messages[at:], mark))
	}
}

// firstMessagePast finds the first message that reaches clearly beyond a share of the whole prompt.
func firstMessagePast(row *entryTurn, share float64) int {
	const clearly = 1.05
	tokens := session.GuessTokens(row.toolsText())
	var ends []float64
	for _, m := range row.messages {
		tokens += session.GuessTokens(readableText(m))
		ends = append(ends, tokens)
	}
	if i := slices.IndexFunc(ends, func(end float64) bool { return end > clearly*share*tokens }); i >= 0 {
		return i
	}
	return len(row.messages) - 1
}
