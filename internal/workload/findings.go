package workload

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// FileInfo is what the check of a file found.
type FileInfo struct {
	// NeedsChat says that some rows have tools or media, which only the chat API carries.
	NeedsChat bool
	// HasFields says that some rows set fields of OpenAI's API, such as temperature.
	HasFields bool
	// HasConversations says that some rows make conversations of several turns.
	HasConversations bool
	// HasSessions says that some session of a trace has more than one request, and Sessions counts those checked.
	HasSessions bool
	Sessions    int
	// HasStarts says that a trace tells when its sessions start.
	HasStarts bool
	// These say that some rows have a prompt's text, hash_ids, and a number of images to generate.
	HasText, HasBlocks, HasImageCounts bool
	// HasAnswers says that some rows have a known answer, or a transcript.
	HasAnswers bool
	// Whole says that every row was checked.
	Whole bool
	// Output is the length of reply that the first row to name one asks for.
	Output int
	// Skipped counts lines above a table's header, or a first row of metadata.
	Skipped int
	// Digest tells files apart by what their first rows ask for, however they were saved.
	Digest string
	// LaterDigest does so for the rest, of which a file too large to check adds only its size.
	// It is empty if there are none.
	LaterDigest string
	// Summary says what was understood, in a sentence for people.
	Summary string
	// Notices become warnings of the run.
	Notices []results.Warning
	// Models are those that the rows name, in the order of first use, if they are to be sent to them.
	Models []string

	// These are the size of a request: its text, and the bytes of its media.
	meanTokens, meanMedia float64
	// meanAudio is the length of the sounds to transcribe, as far as that is known.
	meanAudio time.Duration
	// span is how long a trace takes to replay, if the whole of it was read.
	span time.Duration
	// requests counts the turns of the rows that were checked.
	requests int
	// These count the rows that have documents, and those whose prompt is a list.
	documents, lists ownBatches
	// parser reads the file in the run.
	parser parser
}

// So much of a file, and of the media files that it names, is read before any load is sent.
const (
	checked      = 16 << 20
	checkedMedia = 128 << 20
	// checkedRows ends the check sooner in a file that is too large to be checked whole anyway.
	checkedRows = 5000
	// earlyRows are enough to tell how a file is laid out, even if some are of failed calls.
	earlyRows = 20
)

// findings gathers a FileInfo from the checked rows. The methods that readers call do nothing on nil,
// as it is during a run.
type findings struct {
	FileInfo
	name   string
	digest *digest
	models map[string]bool

	unused         []string
	moreUnused     bool
	unusedModel    bool
	roles          map[string]bool
	toolReplies    bool
	hasLongSession bool
	// lacksEnds says that a request follows one of which a log has only the start.
	lacksEnds bool
	// rowsSeen are those that were begun, and failed those that were skipped as failed requests.
	rowsSeen, failed int
	// mediaBytes were read from files, and sentMedia are in the requests.
	mediaBytes, sentMedia int

	replies                     int
	promptTokens, outputTokens  float64
	texts, numbers, pythonLists int
	// timedClips counts the sounds of a known length, which is clipTime together.
	timedClips int
	clipTime   time.Duration
}

func newFindings(p parser) *findings {
	return &findings{
		FileInfo: FileInfo{parser: p}, name: filepath.Base(p.path), digest: newDigest(),
		models: map[string]bool{}, roles: map[string]bool{},
	}
}

// isEarlyRow counts a row.
func (f *findings) isEarlyRow() bool {
	if f == nil {
		return false
	}
	f.rowsSeen++
	return f.rowsSeen <= earlyRows
}

// enough reports whether the check, having read so many rows, has had its share of a large file.
func (f *findings) enough(r *feed, rows int) bool {
	isLarge := r.FileSize > checked && !r.takesAudio // of a sound, only the header is read
	return r.Size() >= checked || f.mediaBytes >= checkedMedia || isLarge && rows >= checkedRows
}

func (f *findings) sawRole(name string) {
	if f != nil {
		f.roles[name] = true
	}
}

func (f *findings) sawToolMessage() {
	if f != nil {
		f.toolReplies = true
	}
}

func (f *findings) readMedia(bytes int) {
	if f != nil {
		f.mediaBytes += bytes
	}
}

// noteUnused keeps the names of the fields that nothing took. Their values may be secrets, and are never kept.
func (f *findings) noteUnused(row rows.Row) {
	if f == nil {
		return
	}
	const most = 40
	for _, field := range row {
		if field.Used || field.Blank() || slices.Contains(f.unused, field.Name) {
			continue
		}
		text := field.String()
		if text == "[]" || text == "{}" {
			continue
		}
		isTwin := func(other rows.Field) bool {
			return other.Used && other.Key == field.Key && other.String() == field.String()
		}
		if field.Key != "" && slices.ContainsFunc(row, isTwin) {
			continue
		}
		f.unusedModel = f.unusedModel || slices.Contains(modelKeys, field.Key)
		if len(f.unused) < most {
			f.unused = append(f.unused, field.Name)
		} else {
			f.moreUnused = true
		}
	}
}

func (f *findings) add(at time.Duration, e entry) {
	f.digest.add(at, e)
	f.Output = cmp.Or(f.Output, e.turns[0].output)
	f.NeedsChat = f.NeedsChat || e.needsChat
	f.sentMedia += e.mediaBytes
	for _, t := range e.turns {
		f.HasFields = f.HasFields || t.fields != nil
		if t.model != "" && !f.models[t.model] {
			f.models[t.model], f.Models = true, append(f.Models, t.model)
		}
		f.HasBlocks = f.HasBlocks || t.blockSize > 0
		f.HasImageCounts = f.HasImageCounts || t.images > 0
		f.HasAnswers = f.HasAnswers || t.answers != nil
		if t.clip != nil && t.clip.Length > 0 {
			f.timedClips, f.clipTime = f.timedClips+1, f.clipTime+t.clip.Length
		}
		f.requests++
		f.documents.add(t.texts.documents)
		f.lists.add(t.texts.list)
		f.promptTokens += float64(t.prompt + t.fieldTokens + textTokens(t.messages))
		if t.output > 0 {
			f.replies, f.outputTokens = f.replies+1, f.outputTokens+float64(t.output)
		}
		if t.prompt == 0 && len(t.messages) > 0 {
			f.addText(t.messages[len(t.messages)-1].Content)
		}
	}
}

// addSession takes a session that starts so long after the file's first. It returns when its last request starts.
func (f *findings) addSession(start time.Duration, s traceSession) (last time.Duration) {
	isFlat := len(s.Requests) == 1 && !s.Resumes && !s.Continues
	f.HasSessions = f.HasSessions || !isFlat
	if !s.Resumes {
		f.Sessions++
	}
	times := timelineOf(s.Requests, 0)
	for i, r := range s.Requests {
		e := entry{turns: []entryTurn{{prompt: r.Prompt, output: r.Output}}}
		if s.entries != nil {
			e = s.entries[i]
		}
		if t := e.turns[0]; !isFlat && t.prompt == 0 && len(t.messages) > 0 { // its history was seen in earlier steps
			t.messages = t.messages[len(t.messages)-1:]
			t.fieldTokens = r.Prompt - textTokens(t.messages)
			e.turns = []entryTurn{t}
		}
		f.add(start+times[i].start, e)
		if !isFlat {
			f.digest.addLinks(r)
		}
	}
	return start + times.lastStart()
}

func (f *findings) addText(text string) {
	f.texts++
	if text != "" && strings.Trim(text, "0123456789.,") == "" {
		f.numbers++
	}
	if strings.HasPrefix(text, "[{'") && (strings.Contains(text, "'role':") || strings.Contains(text, "'from':")) {
		f.pythonLists++
	}
}

var totalName = regexp.MustCompile(`(?i)^\W*((grand )?totals?|sum)\W*$`)

// isTotal reports the row that a spreadsheet has under its columns. It would be sent as the longest request of all.
func (f *findings) isTotal(e entry) bool {
	t := e.turns[0]
	isSum := t.output > 0 && float64(t.output) == f.outputTokens
	return isSum && len(t.messages) == 1 && totalName.MatchString(t.messages[0].Content)
}

func (f *findings) notice(code results.WarningCode, format string, args ...any) {
	f.Notices = append(f.Notices, results.Warningf(code, format, args...))
}

// finish writes the warnings and the summary. timing describes a trace's times.
func (f *findings) finish(r *feed, timing string) (FileInfo, error) {
	for _, role := range slices.Sorted(maps.Keys(r.Map)) {
		// --column may name a text that a file of lengths leaves out.
		column := r.Map[role]
		if column != "" && !f.roles[role] && role != promptRole && f.digest.rows > 0 {
			return FileInfo{}, r.Wrap(fmt.Errorf("--map names %q as the %s, but no row has a value there "+
				"(this one's fields: %s); correct the name", column, role, r.last.row.Names()))
		}
	}
	f.Skipped, f.Digest = r.Skipped, f.digest.first.String()
	if !f.Whole {
		_, _ = fmt.Fprintln(f.digest.later, r.FileSize)
	}
	if !f.Whole || f.digest.rows > firstRows {
		f.LaterDigest = f.digest.later.String()
	}
	requests := float64(max(1, f.requests))
	f.meanTokens, f.meanMedia = f.promptTokens/requests, float64(f.sentMedia)/requests
	f.meanAudio = f.clipTime / time.Duration(max(1, f.timedClips))
	f.HasText = f.texts > 0
	f.noticeUnused(r)
	f.noticeDoubts()
	f.Summary = f.summary(r, timing)
	return f.FileInfo, nil
}

func (f *findings) noticeDoubts() {
	if f.hasLongSession {
		f.notice(results.WarningLongSession,
			"A session is over the limit of 1,000 turns. It was sent as several conversations, from %s. Split it.",
			f.name)
	}
	if f.toolReplies {
		f.notice(results.WarningToolCallsLeftOut,
			"Only the user's turns were sent. The recorded tool calls in %s, their results and the answers to those "+
				"were left out. Use OpenAI's messages.", f.name)
	}
	if f.numbers > 0 && f.numbers == f.texts {
		f.notice(results.WarningDoubtfulPrompts, "Every prompt is a bare number. Those in %s were sent as text, "+
			"but may be lengths. Try --map prompt-tokens=COLUMN.", f.name)
	} else if f.pythonLists > 0 {
		f.notice(results.WarningDoubtfulPrompts, "Prompts look like Python's lists. Those in %s were sent as text, "+
			"and not as messages. Save them as JSON.", f.name)
	}
}

func (f *findings) noticeUnused(r *feed) {
	if len(f.unused) > 0 {
		names := make([]string, len(f.unused))
		for i, name := range f.unused {
			names[i] = human.Cut(name, 60)
		}
		if f.moreUnused {
			names = append(names, "and more")
		}
		if r.format == nil {
			f.notice(results.WarningUnusedFields,
				"Fields not used: %s. They are in %s. Give a role with --map.",
				human.Names(names...), f.name)
		} else {
			f.notice(results.WarningUnusedFields,
				"Fields not used: %s. They are in %s. Check that none matters.",
				human.Names(names...), f.name)
		}
	}
	if f.unusedModel && !r.RowModels && r.format == nil {
		f.notice(results.WarningUnusedFields, "The rows' model was not used. All went to the run's. Add --row-models.")
	}
	if len(r.OtherSheets) > 0 {
		f.notice(results.WarningUnusedFields,
			"Sheets not read: %s. Of %s, only the sheet %q was read. Save each as a file.",
			human.Cut(human.Names(r.OtherSheets...), 200), f.name, r.Sheet)
	}
	if r.RowModels && f.Models == nil {
		f.notice(results.WarningNoRowModels, "No row names a model. So --row-models sent all of %s to the run's. "+
			"Add --map model=COLUMN.", f.name)
	}
}

func (f *findings) summary(r *feed, timing string) string {
	name := f.name
	if len(r.files) > 1 && !r.takesAudio {
		name += " (" + human.Counted(len(r.files), "file") + ")"
	}
	if !f.Whole {
		name = "The start of " + name + " (the rest is read during the run)"
	}
	if f.requests == 0 {
		return human.Line(name + " has no row in the window.")
	}
	if r.takesAudio {
		return human.Line(fmt.Sprintf("%s has %s; %s.", name, human.Counted(f.requests, "sound"), f.describeClips()))
	}
	count := human.Counted(f.digest.rows, "row")
	if f.HasSessions || r.format != nil {
		count = human.Counted(f.Sessions, "session") + " with " + human.Counted(f.requests, "request")
	} else if f.requests > f.digest.rows {
		count += " with " + human.Counted(f.requests, "turn")
	}
	about := ""
	if f.texts > 0 {
		about = "about " // text is not counted by a tokenizer
	}
	lengths := fmt.Sprintf("prompts average %s%s tokens", about, human.Number(f.promptTokens/float64(f.requests)))
	if f.replies == 0 {
		lengths += ", and no row gives a reply's length"
	} else {
		lengths += ", and replies " + human.Number(f.outputTokens/float64(f.replies))
	}
	if f.replies > 0 && f.replies < f.requests {
		lengths += " where a row gives their length"
	}
	if r.Sheet != "" {
		count += fmt.Sprintf(" in the sheet %q", r.Sheet)
	}
	text := fmt.Sprintf("%s has %s%s; %s.", name, count, timing, lengths)
	if f.failed > 0 && r.format != nil {
		text += fmt.Sprintf(" Skipped as failed, or without lengths: %s.", human.Counted(f.failed, "more call"))
	} else if f.failed > 0 {
		text += fmt.Sprintf(" Skipped as failed: %s with a reply of 0 tokens.", human.Counted(f.failed, "more row"))
	}
	if f.lacksEnds {
		text += " The rows do not say when requests ended, so a pause is all the time between two starts; " +
			"name that column with --map end=COLUMN."
	}
	return human.Line(text)
}
