package experiment

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// method records how the run is measured, without its secrets.
func (e *Experiment) method() results.Method {
	s, options := e.scenario, e.Server.Options
	forced := options.IgnoreEOS && (!options.OnlyFreeText || !client.Structured(options.ExtraBody))
	m := results.Method{
		URL: e.target.String(), API: string(options.API), Model: e.env.Gate.Name(options.Model), Server: e.Server.Server,
		Simulated: e.Server.Kind == preflight.Simulator,
		StartedAt: cmp.Or(s.StartAt, e.origin.UTC()), Command: human.Command(e.env.Gate.Command(e.env.Command)), Version: e.env.Version,
		Replicas: e.replicas(), Workload: e.describeClasses(), Seed: s.Seed, IgnoreEOS: forced, NaturalLength: s.IgnoreEOS != nil && !*s.IgnoreEOS,
		Calibrated: e.Server.Scale.Calibrated, TemplateTokens: max(0, int(math.Round(e.Server.Scale.Template))),
		MinTime: (*stats.Time)(s.MinTime), Repetition: s.Repetition, Variant: s.Variant,
		SLOs: s.SLOs, Settle: s.Settle, CostPerHour: s.CostPerHour, Chain: s.Chain, Notes: map[string]string{},
	}
	if len(s.MetricsURLs) > 0 && s.MetricsURLs[0] != "off" && e.gpus.URLs == nil {
		m.MetricsURL = e.env.Gate.URL(s.MetricsURLs[0])
	}
	if s.Target.ExtraBody != "" {
		m.ExtraBody = e.redactedBody(s.Target.ExtraBody)
	}
	for i, c := range e.classes {
		e.describeEndpoint(&m, &m.Workload[i], c)
		m.Workload[i].ImageTokens, m.Workload[i].ToolTokens = e.Workload.Servers[i].ImageTokens, e.Workload.Servers[i].ToolTokens
	}
	for key, value := range s.Notes {
		m.Notes[key] = e.env.Gate.Note(key, value)
	}
	if shape, ok := e.Workload.SampleConversations(); ok {
		m.Conversation = &results.Conversation{Turns: shape.Turns, LongTurns: shape.LongTurns, Pause: stats.Time(shape.Pause), LongPause: stats.Time(shape.LongPause)}
	}
	m.FileWarnings = e.fileWarnings()
	if s.Shard != nil {
		id, _ := e.sharedIdentity()
		m.Shard = &results.Shard{RunID: id, Index: s.Shard.Index, Count: s.Shard.Count}
	}
	return m
}

// setup is the canonical description of the run's load and workload.
func (e *Experiment) setup() results.Setup {
	s := e.scenario
	var loads []results.Load
	if !s.Searching {
		loads = s.Loads()
	}
	setup := results.NewSetup(&e.Run.Method, loads)
	s.Describe(setup)
	var later []string
	for _, file := range e.Workload.Files {
		if file.LaterDigest != "" {
			later = append(later, file.LaterDigest)
		}
	}
	setup.Set("later-rows", strings.Join(later, " "))
	return setup
}

// fileWarnings has one warning of each code, whatever the number of files.
func (e *Experiment) fileWarnings() (warnings []results.Warning) {
	for _, file := range e.Workload.Files {
		for _, n := range file.Notices {
			message := e.env.Gate.Text(human.Line(n.Message))
			if i := slices.IndexFunc(warnings, func(w results.Warning) bool { return w.Code == n.Code }); i < 0 {
				warnings = append(warnings, results.Warning{Code: n.Code, Message: message})
			} else if !strings.Contains(warnings[i].Message, message) {
				warnings[i].Message += " " + message
			}
		}
	}
	return warnings
}

func (e *Experiment) redactedBody(body string) json.RawMessage {
	return json.RawMessage(e.env.Gate.JSON(body))
}

// describeEndpoint notes where a class goes, as far as the method does not say it.
func (e *Experiment) describeEndpoint(m *results.Method, d *results.Class, c *class) {
	end := c.endpoints[0]
	unless := func(own, shared string) string {
		if own == shared {
			return ""
		}
		return own
	}
	d.URL = unless(end.target.String(), m.URL)
	d.API = unless(string(end.server.Options.API), m.API)
	d.Model = unless(e.env.Gate.Name(end.server.Options.Model), m.Model)
	if c.Endpoint.ExtraBody != "" {
		d.ExtraBody = e.redactedBody(c.Endpoint.ExtraBody)
	}
}

// describeClasses says what the classes ask for, whatever their servers.
func (e *Experiment) describeClasses() (all []results.Class) {
	for i, c := range e.classes {
		d := describe(c.Class, cmp.Or(e.scenario.Trace.Path, c.Dataset), e.Workload.Files[i])
		describeKind(&d, c)
		all = append(all, d)
	}
	return all
}

func describeKind(d *results.Class, c *class) {
	d.NoStream, d.Abandon, d.RowModels = !c.streams(), c.Abandon.String(), c.File.RowModels
	if !c.api.Generates() {
		d.BatchSize, d.OutputTokens = c.BatchSize, ""
	}
	if c.Images > 0 {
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
