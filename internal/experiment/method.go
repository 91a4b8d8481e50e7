package experiment

import (
	"cmp"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/server/preflight"
	"github.com/loadtest/loadtest/internal/server/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// method records how the run is measured, without its secrets.
func (e *Experiment) method() results.Method {
	s, options := e.scenario, e.Server.Options
	command := make([]string, len(e.env.Command))
	for i, word := range e.env.Command {
		command[i] = e.target.Scrub(word)
	}
	forced := options.IgnoreEOS && (!options.OnlyFreeText || !client.Structured(options.ExtraBody))
	m := results.Method{
		URL: e.target.String(), API: string(options.API), Model: e.target.Name(options.Model), Server: e.Server.Server,
		Simulated: e.Server.Kind == preflight.Simulator,
		StartedAt: cmp.Or(s.StartAt, e.origin.UTC()), Command: human.Command(command), Version: e.env.Version,
		Workload: e.classes(), Seed: s.Seed, IgnoreEOS: forced, NaturalLength: s.IgnoreEOS != nil && !*s.IgnoreEOS,
		Calibrated: e.Server.Scale.Calibrated, TemplateTokens: max(0, int(math.Round(e.Server.Scale.Template))),
		MinTime: (*stats.Time)(s.MinTime), Repetition: s.Repetition,
		SLOs: s.SLOs, Settle: s.Settle, CostPerHour: s.CostPerHour, Chain: s.Chain, Notes: map[string]string{},
	}
	if s.MetricsURL != "off" {
		m.MetricsURL = target.RedactURL(s.MetricsURL)
	}
	if s.Target.ExtraBody != "" {
		m.ExtraBody = json.RawMessage(e.target.ExtraBody())
	}
	for key, value := range s.Notes {
		m.Notes[key] = e.target.Scrub(strings.TrimPrefix(target.RedactNote(key+"="+value), key+"="))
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

// fileWarnings has one warning of each code, whatever the number of files.
func (e *Experiment) fileWarnings() (warnings []results.Warning) {
	for _, file := range e.Workload.Files {
		for _, n := range file.Notices {
			message := e.target.Scrub(human.Line(n.Message))
			if i := slices.IndexFunc(warnings, func(w results.Warning) bool { return w.Code == n.Code }); i < 0 {
				warnings = append(warnings, results.Warning{Code: n.Code, Message: message})
			} else if !strings.Contains(warnings[i].Message, message) {
				warnings[i].Message += " " + message
			}
		}
	}
	return warnings
}

func (e *Experiment) classes() (all []results.Class) {
	for i, c := range e.scenario.Classes() {
		all = append(all, describe(c, cmp.Or(e.scenario.Trace.Path, c.Dataset), e.Workload.Files[i]))
	}
	return all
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
