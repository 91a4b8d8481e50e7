package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
)

// This file words each part of a profile once, for the terminal and the page.

func kindName(kind string) string {
	return cmp.Or(map[string]string{profile.MLP: "MLP", profile.Head: "output head"}[kind], kind)
}

func phaseName(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

func byteSize(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && len(units) > 1; size /= 1024 {
		units = units[1:]
	}
	return human.Number(size) + " " + units[0]
}

// gigabytes are decimal, as in the data sheets of memory.
func gigabytes(perS float64) string { return human.Figure(perS / 1e9) }

func times(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

// portion keeps one decimal, so that a column lines up.
func portion(share float64) string {
	switch {
	case share > 0 && share < 0.0005:
		return "<0.1%"
	case share < 1 && share >= 0.9995:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func passCount(n int) string { return human.Count(n) + " pass" + when(n != 1, "es") }

func profileSubject(p *profile.Profile) string {
	m := p.Method
	return join(", ", m.Description, m.Device, when(m.Threads > 0, "%s", human.Counted(m.Threads, "thread")))
}

// maybe words a figure that may be missing.
func maybe[T any](p *T, format func(T) string, phrase string) string {
	return when(p != nil, phrase, or(p, format))
}

func phaseFacts(p *profile.Profile, ph *profile.Phase) []fact {
	perToken := ph.Tokens != nil && *ph.Tokens == ph.Passes // then a pass says nothing new
	list := []fact{
		{"Time", human.Ms(ph.TotalMs) + when(p.Method.Clock == profile.GPUClock, " on the GPU") + when(ph.Passes > 0, " in %s", passCount(ph.Passes)) +
			maybe(ph.Tokens, func(n int) string { return human.Counted(n, "token") }, " for %s") +
			when(ph.Passes > 1 || ph.MsPerToken != nil, ": %s", join(", ",
				maybe(ph.MsPerToken, human.Number, "%s ms per token"), when(ph.Passes > 1 && !perToken, "%s per pass", ms(ph.MsPerPass))))},
		{"Host", join("; ", maybe(ph.HostMs, human.Ms, "%s in the passes"), maybe(ph.GPUIdleMs, human.Ms, "the GPU idled for %s between their kernels"))},
		{"Accuracy", join("; ", portion(ph.Attributed)+" attributed to modules", maybe(ph.Overhead, times, "overhead %s in the median pass"),
			maybe(ph.UnprofiledMsPerToken, human.Number, "%s ms per token unprofiled"))},
		{"Reading", reading(p, ph)},
	}
	for _, o := range ph.Outliers[:min(len(ph.Outliers), 5)] {
		list = append(list, fact{"Outlier", fmt.Sprintf("%s takes %.1f times as long as in the other layers", o.Name, o.Ratio)})
	}
	return list
}

func reading(p *profile.Profile, ph *profile.Phase) string {
	if ph.BytesPerS == nil {
		return ""
	}
	text, share := gigabytes(*ph.BytesPerS)+" GB/s of weights", p.MemoryShare()
	if share == nil {
		return text + "; their modules are bound by memory if that is near the device's bandwidth"
	}
	verdict := "bound by compute, not by memory"
	switch {
	case *share > 1.2:
		verdict = "served from the CPU's cache"
	case *share >= 0.7:
		verdict = "bound by memory"
	case *share >= 0.5:
		verdict = "bound partly by memory and partly by compute"
	}
	return fmt.Sprintf("%s, %.0f%% of the %s GB/s of a plain read of memory: their modules are %s", text, 100**share, gigabytes(*p.MemoryBytesPerS), verdict)
}

func memoryFacts(p *profile.Profile) (list []fact) {
	exactly := func(n int64) string { return byteSize(n) + when(n >= 1024, " (%s bytes)", human.Count(int(n))) }
	if p.WeightsBytes != nil {
		list = append(list, fact{"Weights", exactly(*p.WeightsBytes)})
	}
	if c := p.KVCache; c != nil {
		list = append(list, fact{"KV cache", exactly(c.BytesPerToken) + " per token; decode added " + byteSize(c.GrowthBytes)},
			fact{"KV cache", byteSize(c.UsedBytes) + " used of " + byteSize(c.ReservedBytes) + " reserved"})
	}
	return list
}

func profileMethod(p *profile.Profile) []fact {
	m, clock := p.Method, "wall time"
	if m.Clock == profile.GPUClock {
		clock = "GPU time, joined to modules by launch"
	}
	return []fact{
		{"Model", m.Model},
		{"Engine", m.Engine},
		{"Workload", when(m.PromptTokens > 0, "%s of %s, then %s", human.Counted(m.Batch, "sequence"),
			human.Counted(m.PromptTokens, "prompt token"), human.Counted(m.OutputTokens, "output token"))},
		{"Settings", join(", ", maybe(m.FlashAttention, func(on bool) string { return cmp.Or(when(on, "on"), "off") }, "flash attention %s"),
			when(m.KVType != "", "%s KV cache", m.KVType), when(m.StepTokens > 0, "up to %s in a pass", human.Counted(m.StepTokens, "prompt token")))},
		{"Between", maybe(p.OutsideMs, human.Ms, "%s outside the passes, in sampling and the caller's code")},
		{"Method", join("; ", clock, "a module's time leaves out those it calls", maybe(m.GPULayers, strconv.Itoa, "%s layers asked of the GPU"),
			when(m.Source == "trace", "a trace tells neither overhead nor memory"), "loadtest "+cmp.Or(m.Version, "unknown"))},
	}
}

// profileCommand is empty for a profile that was only read from a trace.
func profileCommand(p *profile.Profile) string {
	return when(p.Method.Source == "gguf", "%s", p.Method.Command)
}

// layerTable has a row for each layer, with its time in each phase and its memory.
func layerTable(p *profile.Profile) Table {
	t, cells := Table{Header: []string{"Layer"}}, map[int]map[int]string{}
	set := func(layer, column int, text string) {
		if cells[layer] == nil {
			cells[layer] = map[int]string{0: strconv.Itoa(layer)}
		}
		cells[layer][column] = text
	}
	for _, ph := range p.Phases {
		for _, l := range ph.Layers {
			set(l.Layer, len(t.Header), human.Figure(l.TotalMs))
			set(l.Layer, len(t.Header)+1, portion(l.Share))
		}
		t.Header = append(t.Header, phaseName(ph.Name)+" ms", "Share")
	}
	for layer, bytes := range p.LayerWeights() {
		set(layer, len(t.Header), byteSize(bytes))
	}
	if p.KVCache != nil {
		for _, l := range p.KVCache.Layers {
			set(l.Layer, len(t.Header)+1, byteSize(l.BytesPerToken))
		}
	}
	t.Header = append(t.Header, "Weights", "KV/token")
	for _, layer := range slices.Sorted(maps.Keys(cells)) {
		row := make([]string, len(t.Header))
		for column := range row {
			row[column] = cmp.Or(cells[layer][column], missing)
		}
		t.Rows = append(t.Rows, row)
	}
	return withoutEmptyColumns(t)
}

// moduleTable leaves out the columns that no module has a figure for.
func moduleTable(first string, modules []profile.Module) Table {
	t := Table{Header: []string{first, "Type", "Calls", "Total ms", "Share", "Weights", "GB/s"}, Text: 2}
	for _, m := range modules {
		weights := missing
		if m.WeightsBytes != nil && *m.WeightsBytes > 0 {
			weights = byteSize(*m.WeightsBytes)
		}
		t.Rows = append(t.Rows, []string{m.Name, m.Type, human.Count(m.Calls), human.Figure(m.TotalMs), portion(m.Share), weights, or(m.BytesPerS, gigabytes)})
	}
	return withoutEmptyColumns(t)
}

func withoutEmptyColumns(t Table) Table {
	for i := len(t.Header) - 1; i > 0; i-- {
		if !slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != missing }) {
			t.Header = slices.Delete(t.Header, i, i+1)
			for j, row := range t.Rows {
				t.Rows[j] = slices.Delete(row, i, i+1)
			}
		}
	}
	return t
}

// sideBySide has a row for each profile: in a table for each phase, and in one for memory.
func sideBySide(profiles []*profile.Profile) (tables []Table) {
	for _, name := range profile.Phases {
		t := Table{Header: []string{phaseName(name), "ms/token", "ms/pass", "Attention", "MLP", "Head", "Attributed", "Overhead"}}
		for _, p := range profiles {
			if ph := p.Phase(name); ph != nil {
				share := func(kind string) string {
					return or(ph.Kind(kind), func(t profile.Time) string { return portion(t.Share) })
				}
				t.Rows = append(t.Rows, []string{p.Label, or(ph.MsPerToken, human.Figure), or(ph.MsPerPass, human.Figure),
					share(profile.Attention), share(profile.MLP), share(profile.Head), portion(ph.Attributed), or(ph.Overhead, times)})
			}
		}
		tables = append(tables, withoutEmptyColumns(t))
	}
	t := Table{Header: []string{"Memory", "Weights", "KV/token", "KV growth", "KV used", "KV reserved"}}
	for _, p := range profiles {
		row := []string{p.Label, or(p.WeightsBytes, byteSize), missing, missing, missing, missing}
		if c := p.KVCache; c != nil {
			row = append(row[:2], byteSize(c.BytesPerToken), byteSize(c.GrowthBytes), byteSize(c.UsedBytes), byteSize(c.ReservedBytes))
		}
		t.Rows = append(t.Rows, row)
	}
	return slices.DeleteFunc(append(tables, withoutEmptyColumns(t)), func(t Table) bool { return len(t.Header) == 1 })
}

// unlikeProfiles says what, beside the model and the batch, could explain a difference.
func unlikeProfiles(profiles []*profile.Profile) string {
	differences := profile.Differences(profiles)
	return when(len(differences) > 0, "These profiles also differ in %s, which changes their times.", strings.Join(differences, ", "))
}
