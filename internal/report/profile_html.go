package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/report/webpage"
)

var (
	//go:embed assets/profile.css
	profileCSS string
	//go:embed assets/profile.js
	profileScript string
)

// profilePage is plain HTML but for its flame graphs, which the script draws.
type profilePage struct {
	htmlPage
	flames []map[string]*profile.Frame
}

// ProfileHTML writes one offline page.
func ProfileHTML(w io.Writer, profiles []*profile.Profile) error {
	var h profilePage
	var labels []string
	for _, p := range profiles {
		labels = append(labels, p.Label)
	}
	if len(profiles) == 1 {
		h.put("<h1>%s</h1>", labels[0])
	} else {
		h.sideBySide(profiles)
		h.put("<h2>Each in detail</h2>")
		h.tabs("profile", 0, labels...)
	}
	for _, p := range profiles {
		h.profile(p)
	}
	title := human.Line("Profile of " + strings.Join(labels, ", "))
	return webpage.Page{Title: title, Body: h.String(), CSS: profileCSS, Script: profileScript, Data: h.flames}.Write(w)
}

// tabs choose which of the elements of a class is shown.
func (h *profilePage) tabs(class string, pressed int, names ...string) {
	h.put(`<div class="tabs" data-shows="%s">`, class)
	for i, name := range names {
		h.put(`<button type="button" aria-pressed="%s">%s</button>`, strconv.FormatBool(i == pressed), name)
	}
	h.put("</div>")
}

func (h *profilePage) sideBySide(profiles []*profile.Profile) {
	h.put("<h1>%s side by side</h1>", human.Counted(len(profiles), "profile"))
	if note := unlikeProfiles(profiles); note != "" {
		h.put(`<p class="card warn">%s</p>`, note)
	}
	h.put(`<div class="grid">`)
	for _, name := range profile.Phases {
		h.passBars(profiles, name)
	}
	h.put(`</div><div class="card compared">`)
	for _, t := range sideBySide(profiles) {
		h.Table(t)
	}
	h.Text("Attention, MLP and Head (the output head) are shares of the phase. KV growth is what decode added.")
	h.put("</div>")
}

// passBars draws a pass of each profile on one scale. A pass of decode is what each user waits for a token.
func (h *profilePage) passBars(profiles []*profile.Profile, name string) {
	timed := slices.DeleteFunc(slices.Clone(profiles), func(p *profile.Profile) bool { return p.Phase(name) == nil || p.Phase(name).MsPerPass == nil })
	if len(timed) == 0 {
		return
	}
	var longest float64
	for _, p := range timed {
		longest = max(longest, *p.Phase(name).MsPerPass)
	}
	h.put(`<div class="card"><h3>%s: the time of a pass</h3>`, phaseName(name))
	for _, p := range timed {
		ph := p.Phase(name)
		h.put(`<p class="bar-name"><span>%s</span><b>%s</b></p>`, p.Label, ms(ph.MsPerPass))
		h.stack("width", *ph.MsPerPass/longest, ph.AllKinds())
	}
	h.put(`<p class="legend">`)
	for _, kind := range profile.Kinds {
		if slices.ContainsFunc(timed, func(p *profile.Profile) bool { return p.Phase(name).Kind(kind) != nil }) {
			h.put(`<span><i class="k-%s"></i>%s</span>`, kind, kindName(kind))
		}
	}
	h.put("</p></div>")
}

func cssPercent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

// stack is a bar divided by kind, whose width or height is a share of its room.
func (h *profilePage) stack(side string, share float64, kinds []profile.KindTime) {
	h.put(`<div class="stack" style="%s:%s">`, side, cssPercent(share))
	for _, k := range kinds {
		h.put(`<i class="k-%s" style="flex-grow:%s" title="%s: %s"></i>`, k.Kind, fmt.Sprintf("%.0f", 1e6*k.Share), kindName(k.Kind), human.Ms(k.TotalMs))
	}
	h.put("</div>")
}

func (h *profilePage) profile(p *profile.Profile) {
	h.put(`<section class="profile">`)
	h.Text("%s", join(" · ", "Profile by module", profileSubject(p)))
	h.tiles(p)
	for _, warning := range p.Warnings {
		h.put(`<p class="card warn">%s</p>`, warning.Message)
	}
	var names []string
	for _, ph := range p.Phases {
		names = append(names, phaseName(ph.Name))
	}
	h.put("<h2>Where the time goes</h2>")
	h.tabs("phase", max(0, slices.Index(names, phaseName(profile.Decode))), names...)
	for i := range p.Phases {
		h.phase(p, &p.Phases[i])
	}
	h.memory(p)
	h.put(`<h2>How it was measured</h2><div class="card">`)
	profileMethod(h, p)
	h.put("</div></section>")
}

func (h *profilePage) tiles(p *profile.Profile) {
	tile := func(name, figure, note string) {
		h.put(`<div class="card"><span class="soft">%s</span><b>%s</b><span class="soft">%s</span></div>`, name, figure, note)
	}
	h.put(`<div class="tiles">`)
	onGPU := when(p.Method.Clock == profile.GPUClock, ", on the GPU")
	for _, ph := range p.Phases {
		if ph.MsPerToken != nil {
			tile(phaseName(ph.Name), human.Number(*ph.MsPerToken)+" ms", "per token"+onGPU)
		}
		switch {
		case ph.MsPerPass == nil:
			tile(phaseName(ph.Name), human.Ms(ph.TotalMs), "in all"+onGPU)
		case ph.Tokens == nil || ph.Name == profile.Decode && *ph.Tokens > ph.Passes: // in a batch, this is what each user waits
			tile(phaseName(ph.Name), ms(ph.MsPerPass), "per pass"+onGPU)
		}
	}
	tile("Attributed", portion(p.Attributed), "of the time")
	if p.Overhead != nil {
		tile("Overhead", times(*p.Overhead), "the unprofiled time")
	}
	if p.WeightsBytes != nil {
		tile("Weights", byteSize(*p.WeightsBytes), "in "+human.Counted(len(p.Weights), "module"))
	}
	if p.KVCache != nil {
		tile("KV cache", byteSize(p.KVCache.BytesPerToken), "per token")
	}
	h.put("</div>")
}

func (h *profilePage) phase(p *profile.Profile, ph *profile.Phase) {
	h.put(`<section class="phase"><div class="card %s">`, when(len(ph.Outliers) > 0, "warn"))
	h.stack("width", 1, ph.AllKinds())
	h.put(`<p class="legend">`)
	for _, k := range ph.AllKinds() {
		h.put(`<span><i class="k-%s"></i>%s <b>%s</b></span>`, k.Kind, kindName(k.Kind), portion(k.Share))
	}
	h.put("</p>")
	facts(h, phaseFacts(p, ph))

	h.put(`</div><div class="card flames"><div class="heading"><h3>Flame graph</h3><div class="tabs">` +
		`<button type="button" value="kind" aria-pressed="true">By kind</button><button type="button" value="path" aria-pressed="false">By layer</button>` +
		`</div></div><div class="flame"></div><p class="soft readout" aria-live="polite">` +
		`A box is as wide as its time. Click one to zoom in, and one above it to zoom out.</p></div>`)
	h.flames = append(h.flames, map[string]*profile.Frame{"path": ph.ByPath(), "kind": ph.ByKind()})
	h.layerColumns(ph)

	h.put(`<div class="card modules"><div class="heading"><h3>Modules</h3><input type="search" placeholder="Filter" aria-label="Filter the modules">`)
	lists := [][]profile.Module{ph.Modules}
	if ph.Grouped() {
		h.tabs("rows", 0, "Over all layers", "One by one")
		lists = [][]profile.Module{ph.Groups, ph.Modules}
	}
	h.put("</div>")
	for _, modules := range lists {
		h.put(`<div class="rows">`)
		h.Table(moduleTable("Module", modules))
		h.put("</div>")
	}
	h.put("</div></section>")
}

func (h *profilePage) layerColumns(ph *profile.Phase) {
	if len(ph.Layers) == 0 {
		return
	}
	slowest := slices.MaxFunc(ph.Layers, func(a, b profile.LayerTime) int { return cmp.Compare(a.TotalMs, b.TotalMs) })
	h.put(`<div class="card"><h3>Time by layer</h3>`)
	h.Text("The slowest is layer %d, with %s.", slowest.Layer, human.Ms(slowest.TotalMs))
	h.put(`<div class="columns">`)
	for _, l := range ph.Layers {
		h.put(`<div><div class="well">`)
		h.stack("height", l.TotalMs/slowest.TotalMs, l.Kinds)
		h.put("</div><span>%s</span></div>", strconv.Itoa(l.Layer))
	}
	h.put("</div></div>")
}

func (h *profilePage) memory(p *profile.Profile) {
	if list := memoryFacts(p); len(list) > 0 {
		h.put(`<h2>Memory</h2><div class="card">`)
		facts(h, list)
		if c := p.KVCache; c != nil && c.ReservedBytes > 0 {
			h.put(`<div class="meter" role="img" aria-label="KV cache used, of that reserved"><i style="width:%s"></i></div>`,
				cssPercent(float64(c.UsedBytes)/float64(c.ReservedBytes)))
		}
		h.put("</div>")
	}
	weights := Table{Header: []string{"Module", "Bytes", "Size"}}
	for _, w := range slices.SortedStableFunc(slices.Values(p.Weights), func(a, b profile.Weight) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
		weights.Rows = append(weights.Rows, []string{w.Name, human.Count(int(w.Bytes)), byteSize(w.Bytes)})
	}
	h.put(`<div class="grid">`)
	for i, t := range []Table{layerTable(p), weights} {
		if t.Rows != nil {
			h.put(`<div class="card"><h3>%s</h3>`, []string{"Layers", "Weights"}[i])
			h.Table(t)
			h.put("</div>")
		}
	}
	h.put("</div>")
}
