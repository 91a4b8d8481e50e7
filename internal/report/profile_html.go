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
	"github.com/loadtest/loadtest/internal/results"
)

var (
	//go:embed assets/profile.css
	profileCSS string
	//go:embed assets/profile.js
	profileScript string
)

// ProfileHTML writes one offline page. It is plain HTML but for its flame graphs, which the script draws.
func ProfileHTML(w io.Writer, profiles []*profile.Profile) error {
	var view profilesView
	var labels []string
	var flames []map[string]*profile.Frame // one for each phase, in the order of the page
	for _, p := range profiles {
		labels = append(labels, p.Label)
		view.Profiles = append(view.Profiles, newProfileView(p))
		for i := range p.Phases {
			flames = append(flames, map[string]*profile.Frame{"path": p.Phases[i].ByPath(), "kind": p.Phases[i].ByKind()})
		}
	}
	if len(profiles) > 1 {
		view.SideBySide = &sideBySideView{
			Heading: human.Counted(len(profiles), "profile") + " side by side", Caution: unlikeProfiles(profiles),
			Passes: passViews(profiles), Tables: append(sideBySide(profiles), layerByLayer(profiles)...),
			Tabs: tabs{Class: "profile", Names: labels},
		}
	}
	return webPage{
		title: "Profile of " + strings.Join(labels, ", "), template: "profile.html", view: view, data: flames, css: profileCSS, script: profileScript,
	}.write(w)
}

// These are what templates/profile.html shows.

type profilesView struct {
	SideBySide *sideBySideView
	Profiles   []profileView
}

type sideBySideView struct {
	Heading, Caution string
	Passes           []passView
	Tables           []Table
	Tabs             tabs
}

// passView draws a pass of each profile on one scale. A pass of decode is what each user waits for a token.
type passView struct {
	Phase string
	Bars  []bar
	Kinds []string
}

// bar is divided by kind, and fills a share of its room.
type bar struct {
	Name, Figure string
	Share        float64
	Kinds        []profile.KindTime
}

type tabs struct {
	Class   string
	Names   []string
	Pressed int
}

type profileView struct {
	Label, Subject     string
	Tiles              []tile
	Warnings           []results.Warning
	PhaseTabs          tabs
	Phases             []phaseView
	Memory, Method     []fact
	Layers, Weights    Table
	CacheUsed, Command string
}

type phaseView struct {
	HasOutliers  bool
	Kinds        []profile.KindTime
	Facts        []fact
	Layers       []bar
	SlowestLayer string
	ModuleTabs   *tabs
	Modules      []Table
}

func passViews(profiles []*profile.Profile) (views []passView) {
	for _, name := range profile.Phases {
		timed := slices.DeleteFunc(slices.Clone(profiles), func(p *profile.Profile) bool { return p.Phase(name) == nil || p.Phase(name).MsPerPass == nil })
		if len(timed) == 0 {
			continue
		}
		var longest float64
		for _, p := range timed {
			longest = max(longest, *p.Phase(name).MsPerPass)
		}
		v := passView{Phase: phaseName(name)}
		for _, p := range timed {
			ph := p.Phase(name)
			v.Bars = append(v.Bars, bar{p.Label, ms(ph.MsPerPass), *ph.MsPerPass / longest, ph.AllKinds()})
		}
		for _, kind := range profile.Kinds {
			if slices.ContainsFunc(timed, func(p *profile.Profile) bool { return p.Phase(name).Kind(kind) != nil }) {
				v.Kinds = append(v.Kinds, kind)
			}
		}
		views = append(views, v)
	}
	return views
}

func newProfileView(p *profile.Profile) profileView {
	v := profileView{
		Label: p.Label, Subject: join(" · ", "Profile by module", profileSubject(p)), Tiles: profileTiles(p), Warnings: p.Warnings,
		PhaseTabs: tabs{Class: "phase"}, Memory: memoryFacts(p), Method: profileMethod(p), Command: profileCommand(p),
		Layers: layerTable(p), Weights: Table{Header: []string{"Module", "Bytes", "Size"}},
	}
	for i := range p.Phases {
		ph := &p.Phases[i]
		v.PhaseTabs.Names = append(v.PhaseTabs.Names, phaseName(ph.Name))
		v.Phases = append(v.Phases, newPhaseView(p, ph))
		if ph.Name == profile.Decode {
			v.PhaseTabs.Pressed = i
		}
	}
	if c := p.KVCache; c != nil && c.ReservedBytes > 0 {
		v.CacheUsed = cssPercent(float64(c.UsedBytes) / float64(c.ReservedBytes))
	}
	for _, w := range slices.SortedStableFunc(slices.Values(p.Weights), func(a, b profile.Weight) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
		v.Weights.Rows = append(v.Weights.Rows, []string{w.Name, human.Count(int(w.Bytes)), byteSize(w.Bytes)})
	}
	return v
}

func profileTiles(p *profile.Profile) (tiles []tile) {
	onGPU := when(p.Method.Clock == profile.GPUClock, ", on the GPU")
	for _, ph := range p.Phases {
		if ph.MsPerToken != nil {
			tiles = append(tiles, tile{phaseName(ph.Name), human.Number(*ph.MsPerToken) + " ms", "per token" + onGPU})
		}
		switch {
		case ph.MsPerPass == nil:
			tiles = append(tiles, tile{phaseName(ph.Name), human.Ms(ph.TotalMs), "in all" + onGPU})
		case ph.Tokens == nil || ph.Name == profile.Decode && *ph.Tokens > ph.Passes: // in a batch, this is what each user waits
			tiles = append(tiles, tile{phaseName(ph.Name), ms(ph.MsPerPass), "per pass" + onGPU})
		}
	}
	tiles = append(tiles, tile{"Attributed", portion(p.Attributed), "of the time"})
	if p.Overhead != nil {
		tiles = append(tiles, tile{"Overhead", times(*p.Overhead), "the unprofiled time"})
	}
	if p.WeightsBytes != nil {
		tiles = append(tiles, tile{"Weights", byteSize(*p.WeightsBytes), "in " + human.Counted(len(p.Weights), "module")})
	}
	if p.KVCache != nil {
		tiles = append(tiles, tile{"KV cache", byteSize(p.KVCache.BytesPerToken), "per token"})
	}
	return tiles
}

func newPhaseView(p *profile.Profile, ph *profile.Phase) phaseView {
	v := phaseView{HasOutliers: len(ph.Outliers) > 0, Kinds: ph.AllKinds(), Facts: phaseFacts(p, ph)}
	if len(ph.Layers) > 0 {
		slowest := slices.MaxFunc(ph.Layers, func(a, b profile.LayerTime) int { return cmp.Compare(a.TotalMs, b.TotalMs) })
		v.SlowestLayer = fmt.Sprintf("The slowest is layer %d, with %s.", slowest.Layer, human.Ms(slowest.TotalMs))
		for _, l := range ph.Layers {
			v.Layers = append(v.Layers, bar{Name: strconv.Itoa(l.Layer), Share: l.TotalMs / slowest.TotalMs, Kinds: l.Kinds})
		}
	}
	if ph.Grouped() {
		v.ModuleTabs = &tabs{Class: "rows", Names: []string{"Over all layers", "One by one"}}
		v.Modules = append(v.Modules, moduleTable("Module", ph.Groups))
	}
	v.Modules = append(v.Modules, moduleTable("Module", ph.Modules))
	return v
}
