package browser

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASweepsPageOnADeskAndOnAPhone(t *testing.T) {
	dir := t.TempDir()
	loadtest(t, dir, 0, strings.Fields("sweep --sim --vary prompt-tokens=16,256 -c 1,4 -n 12 --output-tokens 8 --slo e2e<10s --out s")...)
	for _, width := range []int64{1200, 360} {
		p := open(t, filepath.Join(dir, "s/report.html"), chromedp.EmulateViewport(width, 800))
		charts := p.charts()
		assert.Contains(t, charts, "TTFT p95 by length")
		var styles []string
		for _, s := range charts["Speed for each user against the server"].Series {
			styles = append(styles, s.Style)
		}
		assert.Equal(t, []string{"region", "front", "marked", "marked"}, styles)
		assert.Contains(t, p.text("#ranking"), "MEASURED 2 kinds of work")
		assert.EqualValues(t, width, eval[int](p, "document.documentElement.scrollWidth"))
	}
}

func TestASearchsPageChartsEachSetting(t *testing.T) {
	dir := t.TempDir()
	loadtest(t, dir, 0, strings.Fields("sweep --vary sim=step=8ms,step=2ms --vary seed=2,1 -c 1 -n 4 --output-tokens 8 --total-budget 5m --out s")...)
	p := open(t, filepath.Join(dir, "s/report.html"), chromedp.EmulateViewport(360, 800))
	ofStep := p.charts()["The effect of sim"].Series[1].Y
	require.Len(t, ofStep, 2)
	assert.EqualValues(t, 100, ofStep[0])
	assert.Greater(t, ofStep[1], 130.0)
	assert.Contains(t, p.text("#ranking"), "more than the present settings")
	assert.EqualValues(t, 360, eval[int](p, "document.documentElement.scrollWidth"))
}

func TestAPredictionsPageHasItsBandsAndTheMeasuredLevels(t *testing.T) {
	dir := t.TempDir()
	table := "prompt-tokens,output-tokens,concurrency,ttft_ms.p50,itl_ms.p50\n128,128,1,20,10\n128,128,4,31,12\n128,128,16,45,20\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "t.csv"), []byte(table), 0o666))
	loadtest(t, dir, 0, "fit", "t.csv", "--out", "fit.json")
	loadtest(t, dir, 0, strings.Fields("predict fit.json -c 1,4,16 -n 200 --out p")...)
	p := open(t, filepath.Join(dir, "p/report.html"))
	series := p.charts()["ITL p50 against throughput"].Series
	require.Len(t, series, 3)
	assert.Equal(t, []string{"band", "predicted", "measured"}, []string{series[0].Style, series[1].Style, series[2].Style})
	assert.Equal(t, []float64{10, 12, 20}, series[2].Y)
	assert.Contains(t, p.text("h1"), "PREDICTED")
}

func TestAPlansPageOnADeskAndOnAPhone(t *testing.T) {
	dir := t.TempDir()
	saved, err := filepath.Abs("../../internal/model/testdata/format1/plan.json")
	require.NoError(t, err)
	loadtest(t, dir, 0, "report", saved, "--html", "plan.html")
	for _, width := range []int64{1280, 390} {
		p := open(t, filepath.Join(dir, "plan.html"), chromedp.EmulateViewport(width, 800))
		charts := p.charts()
		assert.Len(t, charts, 4)
		assert.Equal(t, []float64{10, 10}, charts["Replicas under each choice"].Series[0].Y)
		assert.Contains(t, p.text("#choices"), "<b>spike")
		assert.EqualValues(t, width, eval[int](p, "document.documentElement.scrollWidth"))
	}
}
