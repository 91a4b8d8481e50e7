package report_test

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestTooFewSamplesAreMarked(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		res := r.Run("-c 1 -n 71 --output-tokens 2")
		assert.Regexp(r, `TTFT +1.00 ms +1.00 ms +1.00 ms\*`, res.Stdout)
		assert.Contains(r, rig.OneLine(res.Stderr), "p99 needs more than 71 samples. Run longer.")
	})
}

func TestAWarningAmongSeveralRunsNamesItsOwn(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "-c 1 -n 71 --output-tokens 2 --label brief --out a")
		r.JSON(0, "-c 1 -n 110 --output-tokens 2 --label long --out b")
		assert.Regexp(r, `^warning: few_samples \(in brief\): p99 needs more than 71 samples`,
			rig.OneLine(r.Run("report b a").Stderr))
		assert.NotContains(r, r.Run("report a").Stderr, "brief")
	})
}

func TestForeignTextStaysTextAndSecretsStayOut(t *testing.T) {
	const label, secret = "=1+1 </script><b>[a](b)|]]>", "sk-hush-0123456789"
	rig.Virtual(t, func(r *rig.Rig) {
		r.Env["LOADTEST_API_KEY"] = secret
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n%2 == 1 {
				w.Stream(2, time.Millisecond)
				return
			}
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = fmt.Fprintf(w, `{"error":{"message":"@SUM(A1);=2+2 <img src=x> \u0007 %s"}}`, secret)
		}})
		res := r.Run("-c 1 -n 6 --warmup 0 --out run --markdown --junit j.xml --requests-csv rows.csv"+
			" --hdr-log run.hlog --label", label, "--note", "<i>=```")
		require.Equal(r, 1, res.Code, res.Stderr)

		prose, command, _ := strings.Cut(res.Stdout, "\n``````sh\n")
		assert.Contains(r, command, "\n``````\n")
		assert.Contains(r, prose, `### =1+1 &lt;/script&gt;&lt;b&gt;\[a\](b)\|\]\]&gt;: mock`)
		assert.NotContains(r, strings.ReplaceAll(prose, "<!-- -->", ""), "<")

		assert.Subset(r, r.Rows(r.Read("rows.csv"))[1], map[string]string{"label": "'" + label})
		assert.Contains(r, r.Read("rows.csv"), "'@SUM(A1);'=2+2")

		var all struct {
			Suite struct {
				Name string `xml:"name,attr"`
			} `xml:"testsuite"`
		}
		require.NoError(r, xml.Unmarshal([]byte(r.Read("j.xml")), &all))
		assert.Equal(r, "loadtest."+label, all.Suite.Name)

		page := r.Read("run/report.html")
		assert.Contains(r, page, "&lt;img src=x&gt;")
		assert.Empty(r, regexp.MustCompile(`<img|<i>|<b>\[`).FindString(page))
		assert.Equal(r, 2, strings.Count(page, "</script>"))
		assert.False(r, strings.Contains(res.Stdout+page+r.Read("j.xml")+r.Read("rows.csv")+r.Read("run.hlog"), secret))
	})
}
