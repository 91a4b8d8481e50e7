package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/plain"
	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/webpage"
)

var (
	//go:embed profile.html
	profileMarkup string
	//go:embed profile.css
	profileCSS string
	//go:embed profile.js
	profileScript string
)

// flames are the two nestings of a phase, which the script draws.
type flames struct {
	ByPath *profile.Frame `json:"path"`
	ByKind *profile.Frame `json:"kind"`
}

// ProfileHTML writes one offline page. All but the flame graphs is plain HTML.
func ProfileHTML(w io.Writer, profiles []*profile.Profile) error {
	var labels []string
	data := make([][]flames, len(profiles))
	for i, p := range profiles {
		labels = append(labels, p.Label)
		for _, ph := range p.Phases {
			data[i] = append(data[i], flames{ph.ByPath(), ph.ByKind()})
		}
	}
	page, err := template.New("").Funcs(template.FuncMap{
		"subject": profileSubject, "phaseFacts": phaseFacts, "memoryFacts": memoryFacts, "method": profileMethod, "tiles": profileTiles,
		"layers": layerTable, "modules": moduleTable, "weights": weightTable, "sideBySide": sideBySide, "unlike": unlike,
		"kind": kindName, "phase": phaseName, "portion": portion, "ms": plain.Ms, "count": plain.Count,
		"stacks": phaseStacks, "columns": layerColumns, "opening": openingPhase, "kindsIn": kindsIn,
		"compared": func() []string { return profile.Phases },
		"used":     func(c *profile.KVCache) string { return extent(float64(c.UsedBytes), float64(c.ReservedBytes)) },
		"rest":     func(ph *profile.Phase) float64 { return ph.UnattributedMs / ph.TotalMs },
	}).Parse(profileMarkup)
	if err != nil {
		return err
	}
	var body strings.Builder
	if err := page.Execute(&body, profiles); err != nil {
		return err
	}
	return webpage.Page{Title: "Profile of " + strings.Join(labels, ", "), Body: body.String(), CSS: profileCSS, Script: profileScript, Data: data}.Write(w)
}

// openingPhase is decode, where most of a reply's time goes, or else the first.
func openingPhase(p *profile.Profile) string {
	return cmp.Or(p.Phase(profile.Decode), &p.Phases[0]).Name
}

type profileTile struct{ Name, Figure, Note string }

func profileTiles(p *profile.Profile) (tiles []profileTile) {
	for _, ph := range p.Phases {
		tile := profileTile{phaseName(ph.Name), plain.Ms(ph.TotalMs), "in all"}
		if ph.MsPerToken != nil {
			tile.Figure, tile.Note = plain.Number(*ph.MsPerToken)+" ms", "per token"
		} else if ph.MsPerPass != nil {
			tile.Figure, tile.Note = ms(ph.MsPerPass), "per pass"
		}
		tiles = append(tiles, tile)
	}
	tiles = append(tiles, profileTile{"Attributed", portion(p.Attributed), "of the time is in a module"})
	if p.Overhead != nil {
		tiles = append(tiles, profileTile{"Overhead", times(*p.Overhead), "profiled over unprofiled"})
	}
	if p.WeightsBytes != nil {
		tiles = append(tiles, profileTile{"Weights", byteSize(*p.WeightsBytes), "in " + plain.Counted(len(p.Weights), "module")})
	}
	if c := p.KVCache; c != nil {
		tiles = append(tiles, profileTile{"KV cache", byteSize(c.BytesPerToken), "per token"})
	}
	return tiles
}

func weightTable(p *profile.Profile) Table {
	t := Table{Header: []string{"Module", "Bytes", "Size"}}
	for _, w := range slices.SortedStableFunc(slices.Values(p.Weights), func(a, b profile.Weight) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
		t.Rows = append(t.Rows, []string{w.Name, plain.Count(int(w.Bytes)), byteSize(w.Bytes)})
	}
	return t
}

// kindStack is a bar divided by kind, on a scale that it shares with those beside it.
type kindStack struct {
	Name, Figure, Extent string
	Kinds                []profile.KindTime
	// RestMs is the time that is in no kind.
	RestMs float64
}

func extent(part, whole float64) string { return fmt.Sprintf("%.2f%%", 100*part/whole) }

func layerColumns(ph *profile.Phase) (columns []kindStack) {
	var most float64
	for _, l := range ph.Layers {
		most = max(most, l.TotalMs)
	}
	for _, l := range ph.Layers {
		columns = append(columns, kindStack{Name: plain.Count(l.Layer), Figure: plain.Ms(l.TotalMs), Extent: extent(l.TotalMs, most), Kinds: l.Kinds})
	}
	return columns
}

// phaseStacks sets the passes of a phase side by side. Those of decode are what a user waits for each token.
func phaseStacks(profiles []*profile.Profile, name string) (bars []kindStack) {
	var most float64
	timed := slices.DeleteFunc(slices.Clone(profiles), func(p *profile.Profile) bool { return p.Phase(name) == nil || p.Phase(name).MsPerPass == nil })
	for _, p := range timed {
		most = max(most, *p.Phase(name).MsPerPass)
	}
	for _, p := range timed {
		ph := p.Phase(name)
		bars = append(bars, kindStack{p.Label, ms(ph.MsPerPass), extent(*ph.MsPerPass, most), ph.Kinds, ph.UnattributedMs})
	}
	return bars
}

// kindsIn lists the kinds that any of the profiles has in a phase.
func kindsIn(profiles []*profile.Profile, name string) []string {
	return slices.DeleteFunc(slices.Clone(profile.Kinds), func(kind string) bool {
		return !slices.ContainsFunc(profiles, func(p *profile.Profile) bool { return p.Phase(name) != nil && p.Phase(name).Kind(kind) != nil })
	})
}
