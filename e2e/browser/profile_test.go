package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const shownPhase = ".profile:not([hidden]) .phase:not([hidden]) "

// profilePage opens the page of the saved profile, so many times side by side, with pairs of texts replaced in it.
func profilePage(t *testing.T, copies int, replaced ...string) tab {
	dir := t.TempDir()
	saved, err := os.ReadFile("../../internal/profile/testdata/format1.json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "p.json"), []byte(strings.NewReplacer(replaced...).Replace(string(saved))), 0o666))
	loadtest(t, dir, 0, append([]string{"profile", "--html", "p.html"}, slices.Repeat([]string{"p.json"}, copies)...)...)
	return open(t, filepath.Join(dir, "p.html"))
}

// labelled is JavaScript for the first visible element that has this text.
func labelled(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.offsetParent && e.textContent === %q)", selector, text)
}

// press clicks with the mouse, so that it fails on a button that is covered.
func (p tab) press(selector, text string) {
	p.Helper()
	at := eval[[2]float64](p, "(e => { e.scrollIntoView({block: 'center'}); const r = e.getBoundingClientRect(); return [r.x + r.width/2, r.y + r.height/2] })("+
		labelled(selector, text)+")")
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (p tab) flameShare(text string) float64 {
	return eval[float64](p, "(e => e ? e.getBoundingClientRect().width / e.parentNode.clientWidth : 0)("+labelled(".flame button", text)+")")
}

func (p tab) moduleColumn(i int) []string {
	return eval[[]string](p, fmt.Sprintf("[...document.querySelectorAll(%q)].filter(r => r.offsetParent).map(r => r.cells[%d].textContent)", shownPhase+".modules tbody tr", i))
}

func TestTheFlameGraphIsToScaleAndZooms(t *testing.T) {
	p := profilePage(t, 1)
	assert.InDelta(t, 0.436, p.flameShare("MLP"), 0.002)
	assert.InDelta(t, 0.060, p.flameShare("unattributed"), 0.002)
	p.press(".flame button", "MLP")
	assert.InDelta(t, 1, p.flameShare("MLP"), 0.002)
	assert.InDelta(t, 0.146/0.436, p.flameShare("ffn_down"), 0.005)
	assert.Zero(t, p.flameShare("attention"))
	assert.Equal(t, "MLP: 12.6 ms, 43.6% of decode", p.text(shownPhase+".readout"))
	p.press(".flame button", "decode")
	assert.InDelta(t, 0.303, p.flameShare("attention"), 0.002)

	p.press("button", "Prefill")
	p.press("button", "By layer")
	assert.InDelta(t, 0.119, p.flameShare("blk.3"), 0.002)
}

func TestTheModulesSortAndFilter(t *testing.T) {
	p := profilePage(t, 1)
	p.press("button", "One by one")
	require.Len(t, p.moduleColumn(0), 61)
	p.press(".modules th button", "Total ms")
	p.press(".modules th button", "Total ms")
	var times []float64
	for _, cell := range p.moduleColumn(3) {
		v, err := strconv.ParseFloat(cell, 64)
		require.NoError(t, err)
		times = append(times, v)
	}
	assert.IsNonDecreasing(t, times)
	p.press(".modules th button", "Weights")
	assert.Equal(t, []string{"2 MiB", "384 KiB", "128 KiB", "1 KiB", "-"}, slices.Compact(p.moduleColumn(5)))
	p.press(".modules th button", "Module")
	eval[bool](p, fmt.Sprintf("(e => { e.value = 'FFN_UP'; return e.dispatchEvent(new Event('input')) })(document.querySelector(%q))", shownPhase+"input"))
	assert.Equal(t, []string{"blk.0.ffn_up", "blk.1.ffn_up", "blk.2.ffn_up", "blk.3.ffn_up"}, p.moduleColumn(0))
}

func TestProfilesSideBySideOnAPhone(t *testing.T) {
	const name = "<img src=x onerror=alert(1)></script>"
	p := profilePage(t, 2, `"tiny"`, strconv.Quote(name), "ffn_up", "<img src=y>"+strings.Repeat("W", 200))
	p.do(colourScheme("dark"), chromedp.EmulateViewport(375, 700))
	p.press("button", name+" (2)")
	assert.Equal(t, []bool{true, false}, eval[[]bool](p, "[...document.querySelectorAll('.profile')].map(e => e.hidden)"))
	assert.InDelta(t, 0.436, p.flameShare("MLP"), 0.005)
	assert.Equal(t, []int{375, 0}, eval[[]int](p, "[document.documentElement.scrollWidth, document.images.length]"))
}
