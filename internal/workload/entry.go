package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
	"github.com/loadtest/loadtest/pkg/client"
)

// An entry is what one row of a user's file asks for.
type entry struct {
	turns   []entryTurn // none if the row has nothing to send
	session string
	// needsChat says that it has tools or media, which only the chat API can carry.
	needsChat bool
	// detailed says that the digest must cover more than its text and lengths.
	detailed bool
	// mediaBytes is the size of its media, as they are sent.
	mediaBytes int
}

type entryTurn struct {
	messages       []client.Message
	fields         map[string]any
	model          string // set only if the row is to go to it
	prompt, output int    // in tokens; 0 if not given
	delay          *time.Duration
	// blocks name the pieces of a synthetic prompt, each of blockSize tokens.
	blocks    []int
	blockSize int
}

// layout reads entries.
type layout struct {
	FileOptions
	dir   string
	trace bool
	cache *rows.Cache
	// found is nil except while a file is checked.
	found *findings
}

func newLayout(c *Class, path string) layout {
	l := layout{FileOptions: c.File, dir: filepath.Dir(path), cache: new(rows.Cache)}
	if c.Column != "" {
		l.Map = Mapping{promptRole: c.Column}
		maps.Copy(l.Map, c.File.Map)
	}
	return l
}

// knows reports whether a key marks a line as a table's header.
func (l layout) knows(key string) bool {
	return l.Map.names(key) || !l.Map.setsPrompt() && slices.Contains(columnKeys, key)
}

// advice says how to have a file read whose layout is not known.
func (l layout) advice() string {
	if l.trace {
		return "say which is which, as in --map time=COLUMN,prompt-tokens=COLUMN,output-tokens=COLUMN --time-unit s, or with prompt=COLUMN for text"
	}
	return "say which is which, as in --map prompt=COLUMN,output-tokens=COLUMN, or name just the prompt's with --column"
}

var errNoPrompt = errors.New("the row has no prompt")

func (l layout) entry(row rows.Row) (e entry, err error) {
	if len(row) == 1 && row[0].Key == rows.Line && len(l.Map) == 0 { // a line of text, of which there may be millions
		if text, ok := row[0].Text(); ok && strings.TrimSpace(text) != "" && text[0] != '[' && text[0] != '{' {
			return entry{turns: []entryTurn{{messages: []client.Message{user(text)}}}}, nil
		}
	}
	row, w, err := l.flatten(row)
	if err != nil {
		return e, err
	}
	return l.flatEntry(row, w)
}

// flatEntry reads a row that has been through flatten.
func (l layout) flatEntry(row rows.Row, w wrapping) (e entry, err error) {
	if err := l.add(&e, row, w); err != nil || len(e.turns) == 0 {
		return e, err
	}
	if w.batch > 0 {
		e.turns[0].passOn(row[:w.batch])
		e.detailed = e.turns[0].model != ""
	}
	// A request that brings its own history is whole, and its session's earlier rows must not be added to it again.
	hasHistory := slices.ContainsFunc(e.turns[0].messages, func(m client.Message) bool { return m.Role == "assistant" })
	if !l.trace && !w.logged && !hasHistory {
		e.session = sessionOf(row, e.turns[0].prompt == 0 && !row.Has(listKeys...))
	}
	l.found.noteUnused(row)
	return e, nil
}

func sessionOf(row rows.Row, isOneTurn bool) string {
	f, ok := row.Take("sessionid")
	turn := row.Find("turn", "turnid", "turnindex", "turnnumber", "round")
	if turn == nil || !isNumber(*turn) {
		return f.String()
	}
	// A conversation that has been used held the messages, and turn then counts them.
	if conversation := row.Find("conversation"); !ok && isOneTurn && (conversation == nil || !conversation.Used) {
		f, ok = row.Take(append(slices.Clip(threadKeys), "conversation")...)
	}
	turn.Used = ok
	return f.String()
}

func isNumber(f rows.Field) bool {
	_, ok := f.Float()
	return ok
}

// add appends the turns of a row, or of one object in its list of turns.
func (l layout) add(e *entry, row rows.Row, w wrapping) error {
	media, err := l.media(row)
	if err != nil {
		return err
	}
	first := len(e.turns)
	if err := l.addTurns(e, row, w, len(media) > 0); err != nil || len(e.turns) == first {
		return err
	}
	turns := e.turns[first:]
	if err := addLengths(turns, row); err != nil {
		return err
	}
	if err := e.attach(turns, media); err != nil {
		return err
	}
	if first == 0 {
		e.addHistory(row)
		if f, ok := row.Take(systemKeys...); ok {
			turns[0].messages = withSystem(turns[0].messages, cmp.Or(contentText(f.Value), f.String()))
		}
	}
	e.addSettings(turns, row)
	if f := row.Find(modelKeys...); f != nil && l.RowModels {
		if model, isText := f.Text(); isText {
			for i := range turns {
				turns[i].model = cmp.Or(turns[i].model, strings.TrimSpace(model))
			}
			f.Used, e.detailed = true, true
		}
	}
	return nil
}

// addTurns finds what the row asks, in whichever of the layouts it has.
func (l layout) addTurns(e *entry, row rows.Row, w wrapping, hasMedia bool) error {
	if f := row.Find("conversations", "conversation"); f != nil {
		if _, isList := f.List(); isList {
			f.Used = true
			return l.addShareGPT(e, *f, row)
		}
	}
	if f := row.Find("turns"); f != nil && !isNumber(*f) {
		f.Used = true
		return l.addTurnList(e, *f, row)
	}
	if f, ok := row.Take("messages"); ok {
		return l.addMessages(e, f, row, w)
	}
	fields, err := l.promptFields(row)
	if err != nil {
		return err
	}
	for _, f := range fields {
		if holdsMessages(f.Value) {
			f.Used = true
			return l.addMessages(e, *f, row, w)
		}
	}
	text, err := l.promptText(row, fields)
	if err != nil {
		return err
	}
	if strings.TrimSpace(text) == "" && !hasMedia {
		return l.addWithoutText(e, row, w)
	}
	m := user(text)
	if f := row.Find("role"); f != nil && roles[rows.Key(f.String())] != "" {
		m.Role, f.Used = roles[rows.Key(f.String())], true
	}
	e.turns = append(e.turns, entryTurn{messages: []client.Message{m}})
	return nil
}

// addWithoutText reads a row of lengths, or else one whose only list of messages has a name of its own.
func (l layout) addWithoutText(e *entry, row rows.Row, w wrapping) (err error) {
	var t entryTurn
	if t.prompt, err = tokens(row, promptKeys); err != nil {
		return err
	}
	if t.prompt > 0 {
		err = l.addBlocks(&t, row)
		e.turns = append(e.turns, t)
		e.detailed = e.detailed || t.blocks != nil && !l.trace
		return err
	}
	var lists []*rows.Field
	for i, f := range row {
		if f.Key != "" && !isReply(f.Key) && !slices.Contains(historyKeys, f.Key) && holdsMessages(f.Value) {
			lists = append(lists, &row[i])
		}
	}
	if len(lists) != 1 || l.Map.setsPrompt() || hasKey(row, rows.Line) {
		return fmt.Errorf("%w (its fields: %s); fill it in, or %s", errNoPrompt, row.Names(), l.advice())
	}
	lists[0].Used = true
	return l.addMessages(e, *lists[0], row, w)
}

// addTurnList reads MT-Bench's list of strings, or AIPerf's list of objects.
func (l layout) addTurnList(e *entry, turns rows.Field, outer rows.Row) error {
	items, _ := turns.List()
	if len(items) == 0 {
		return fmt.Errorf(`%s is not a list of turns; write it like ["Hello", "Go on"]`, turns.Name)
	}
	messages, _ := messageList(turns.Value)
	if slices.ContainsFunc(messages, func(m rows.Row) bool { return speakerOf(m) != "user" }) {
		return l.addShareGPT(e, turns, outer)
	}
	for _, item := range items {
		row, isObject := item.Object()
		if _, isText := item.Text(); isText || !isObject {
			row = rows.Row{{Name: turns.Name, Key: rows.Line, Value: item}}
		}
		row = openSettings(row)
		if err := l.add(e, row, wrapping{}); err != nil {
			return err
		}
		l.found.noteUnused(row)
	}
	return nil
}

// addLengths sets the reply's length and the pause. A row's length holds for each turn of a conversation that has none.
func addLengths(turns []entryTurn, row rows.Row) error {
	for i := range turns {
		t := &turns[i]
		if t.output > 0 {
			continue
		}
		var err error
		if t.output, err = tokens(row, outputKeys); err != nil {
			return err
		}
		if reply, ok := row.Take(mappedReply); ok && t.output == 0 {
			t.output = tokensIn(cmp.Or(contentText(reply.Value), reply.String()))
		}
	}
	if f := row.Find("delay"); f != nil && len(turns) == 1 {
		const longest = 1e9
		ms, fraction, ok := f.Number()
		if !ok {
			return fmt.Errorf("%s %q is not a number of milliseconds; write it like 2000", f.Name, f)
		} else if ms > longest {
			return fmt.Errorf("%s %q is over the limit of a billion milliseconds; write it like 2000", f.Name, f)
		}
		turns[0].delay, f.Used = new(time.Duration((float64(ms)+fraction)*float64(time.Millisecond))), true
	}
	return nil
}

// tokens returns 0 if the row gives no length. A length of 0 becomes 1, the least that can be asked for.
func tokens(row rows.Row, keys []string) (int, error) {
	f, ok := row.Take(keys...)
	if !ok {
		return 0, nil
	}
	n, err := f.Count()
	if err != nil || n > maxLength {
		if v, _ := f.Float(); v > maxLength {
			return 0, fmt.Errorf("%s %.0f is over the limit of 10 million tokens; correct it", f.Name, v)
		}
	}
	return max(n, 1), err
}
