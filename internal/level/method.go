package level

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// startMethod records what is asked, without its secrets. The backend adds who answers.
func (s *Spec) startMethod() {
	own, m := s.Scenario, s.Method
	*m = results.Method{
		Command: human.Command(s.Gate.Command(s.Command)), Version: s.Version,
		Workload: s.describeClasses(), Seed: own.Seed, NaturalLength: own.IgnoreEOS != nil && !*own.IgnoreEOS,
		MinTime: (*stats.Time)(own.MinTime), Repetition: own.Repetition, Variant: own.Variant,
		Check: own.Checks() && s.generates(),
		SLOs:  own.SLOs, Settle: own.Settle, CostPerHour: own.CostPerHour, Chain: own.Chain,
		ExtraBody: s.redactedBody(own.Target.ExtraBody), FileWarnings: s.fileWarnings(), Notes: map[string]string{},
	}
	for i, c := range s.Classes {
		m.Workload[i].ExtraBody = s.redactedBody(c.Endpoint.ExtraBody)
	}
	for key, value := range own.Notes {
		m.Notes[key] = s.Gate.Note(key, value)
	}
	if own.Shard != nil {
		id, _ := s.sharedIdentity()
		m.Shard = &results.Shard{RunID: id, Index: own.Shard.Index, Count: own.Shard.Count}
	}
}

// FinishMethod adds what follows from the servers, once the backend has set those.
func (s *Spec) FinishMethod() {
	m, servers := s.Method, s.Workload.Servers
	m.TemplateTokens = max(0, int(math.Round(servers[0].Scale.Template)))
	for i, server := range servers {
		m.Workload[i].ImageTokens, m.Workload[i].ToolTokens = server.ImageTokens, server.ToolTokens
	}
	if shape, ok := s.Workload.SampleConversations(); ok {
		m.Conversation = &results.Conversation{
			Turns: shape.Turns, LongTurns: shape.LongTurns,
			Pause: stats.Time(shape.Pause), LongPause: stats.Time(shape.LongPause),
			Recorded: s.Workload.Trace != nil,
		}
	}
	m.Setup = s.setup()
}

func (s *Spec) redactedBody(body string) json.RawMessage {
	if body == "" {
		return nil
	}
	return json.RawMessage(s.Gate.JSON(body))
}

// sharedIdentity derives the run's id and the prompts' salt from what all shards were told. The
// server's address and the files' names are left out, since they may differ from machine to machine.
func (s *Spec) sharedIdentity() (id string, salt uint64) {
	const defaultBlockSize = 512
	own, classes := s.Scenario, s.describeClasses()
	for i := range classes {
		classes[i].File, classes[i].TitleLines = "", 0
	}
	told, _ := json.Marshal([]any{ // plain data cannot fail
		own.StartAt, own.Shard.Count, own.Loads(), own.Limit, own.Seed, own.Stagger, own.Timeout, own.Grace,
		classes, own.SLOs, cmp.Or(own.File.BlockSize, defaultBlockSize), own.Context, own.IgnoreEOS,
		new(redact.Gate).JSON(own.Target.ExtraBody),
	})
	sum := sha256.Sum256(told)
	return hex.EncodeToString(sum[:8]), binary.BigEndian.Uint64(sum[8:])
}

// setup is the canonical description of the run's load and workload.
func (s *Spec) setup() results.Setup {
	var loads []results.Load
	if !s.Scenario.Searching {
		loads = s.Scenario.Loads()
	}
	setup := results.NewSetup(s.Method, loads)
	s.Scenario.Describe(setup)
	var later []string
	for _, file := range s.Workload.Files {
		if file.LaterDigest != "" {
			later = append(later, file.LaterDigest)
		}
	}
	setup.Set("later-rows", strings.Join(later, " "))
	return setup
}

// fileWarnings has one warning of each code, whatever the number of files.
func (s *Spec) fileWarnings() (warnings []results.Warning) {
	for _, file := range s.Workload.Files {
		for _, n := range file.Notices {
			message := s.Gate.Text(human.Line(n.Message))
			i := slices.IndexFunc(warnings, func(w results.Warning) bool { return w.Code == n.Code })
			if i < 0 {
				warnings = append(warnings, results.Warning{Code: n.Code, Message: message})
			} else if !strings.Contains(warnings[i].Message, message) {
				warnings[i].Message += "\n" + message
			}
		}
	}
	return warnings
}

// describeClasses says what the classes ask for, whatever their servers.
func (s *Spec) describeClasses() (all []results.Class) {
	for i, c := range s.Classes {
		d := describe(c.Class, cmp.Or(s.Scenario.Trace.Path, c.Dataset), s.Workload.Files[i])
		describeKind(&d, &c, s.Workload.BatchSize(i, c.API))
		d.Voice, d.Transcripts = s.Gate.Name(c.Voice), c.TakesAudio && s.Workload.Files[i].HasAnswers
		all = append(all, d)
	}
	return all
}

func describeKind(d *results.Class, c *Class, batchSize float64) {
	d.NoStream, d.Abandon, d.RowModels = !c.Streams(), c.Abandon.String(), c.File.RowModels
	d.Audio = c.audio()
	if !c.API.Generates() {
		d.OutputTokens = ""
	}
	if c.API.Kind().Batch {
		d.BatchSize = int(math.Round(batchSize))
	}
	if c.TakesAudio {
		d.PromptTokens, d.Unique = "", ""
	}
	if c.TakesAudio && c.Dataset == "" {
		d.AudioLength = stats.Time(c.AudioLength)
	}
	if c.HasImages() {
		d.Images, d.ImageSize = c.Images, c.ImageSize.String()
	}
	if c.Schema != nil {
		d.Schema = digest(c.Schema)
	}
	if c.Tools != nil {
		d.Tools, d.ToolsDigest = len(c.Tools), digest(c.Tools)
	}
	if c.MustCall {
		d.ToolChoice = "required"
	}
}

func digest(v any) string {
	data, _ := json.Marshal(v) // it was read from JSON
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:4])
}

func describe(c scenario.Class, file string, info workload.FileInfo) results.Class {
	d := results.Class{Name: c.Name, Digest: info.Digest, TitleLines: info.Skipped, SLOs: c.SLOs}
	if c.Name != "" {
		d.Weight = c.Weight
	}
	if file != "" {
		d.File = filepath.Base(file)
	} else {
		d.PromptTokens = c.PromptLength().String()
	}
	if c.Dataset != "" || file != "" && c.Unique == workload.Always {
		d.Unique = c.Unique
	}
	if file == "" || c.Output != nil {
		d.OutputTokens = c.OutputLength().String()
	}
	if c.PrefixTokens > 0 {
		d.PrefixTokens, d.Prefixes = c.PrefixTokens, c.Prefixes
	}
	if c.Turns != nil {
		d.Turns = c.Turns.String()
	}
	if c.Think != nil && (c.Turns != nil || info.HasConversations) {
		d.ThinkTime = stats.Time(*c.Think)
	}
	return d
}
