package runner

import (
	"cmp"
	"encoding/json"
	"math"
	"path/filepath"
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
func (r *Runner) method() results.Method {
	s, options := r.scenario, r.Server.Options
	command := make([]string, len(r.env.Command))
	for i, word := range r.env.Command {
		command[i] = r.Target.Scrub(word)
	}
	forced := options.IgnoreEOS && (!options.OnlyFreeText || !client.Structured(options.ExtraBody))
	m := results.Method{
		URL: r.Target.String(), API: string(options.API), Model: r.Target.Name(options.Model),
		Simulated: r.Server.Kind == preflight.Simulator, Seed: s.Seed, StartedAt: cmp.Or(s.StartAt, r.origin.UTC()),
		Command: human.Command(command), Version: r.env.Version, Server: r.Server.Server, Workload: r.classes(),
		IgnoreEOS: forced, NaturalLength: s.IgnoreEOS != nil && !*s.IgnoreEOS, CostPerHour: s.CostPerHour, Chain: s.Chain, Settle: s.Settle, SLOs: s.SLOs, Notes: map[string]string{},
		Calibrated: r.Server.Scale.Calibrated, TemplateTokens: max(0, int(math.Round(r.Server.Scale.Template))),
	}
	if s.MetricsURL != "off" {
		m.MetricsURL = target.RedactURL(s.MetricsURL)
	}
	if s.Target.ExtraBody != "" {
		m.ExtraBody = json.RawMessage(r.Target.ExtraBody())
	}
	for key, value := range s.Notes {
		m.Notes[key] = r.Target.Scrub(strings.TrimPrefix(target.RedactNote(key+"="+value), key+"="))
	}
	if shape, ok := r.Workload.Shape(); ok {
		m.Conversation = &results.Conversation{Turns: shape.Turns, LongTurns: shape.LongTurns, Pause: stats.Time(shape.Pause), LongPause: stats.Time(shape.LongPause)}
	}
	if s.Shard != nil {
		id, _ := r.identify()
		m.Shard = &results.Shard{RunID: id, Index: s.Shard.Index, Count: s.Shard.Count}
	}
	return m
}

func (r *Runner) classes() (all []results.Class) {
	for i, c := range r.scenario.Classes() {
		all = append(all, describe(c, cmp.Or(r.scenario.Trace.Path, c.Dataset), r.Workload.Files[i]))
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
	if c.Think != nil && (c.Turns != nil || info.Talks) {
		d.ThinkTime = stats.Time(*c.Think)
	}
	return d
}
