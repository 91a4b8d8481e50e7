package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOtherToolsFlagsLeadToOurs(t *testing.T) {
	docs, err := os.ReadFile("../../docs/other-tools.md")
	require.NoError(t, err)
	virtual(t, func(r *rig) {
		help := r.run("run --help").stdout
		for _, f := range foreignFlags {
			for name := range strings.FieldsSeq(f.theirs) {
				flag := "--"[:min(2, len(name))] + name
				res := r.run(flag + " hush")
				assert.Equal(r, 2, res.code)
				assert.Equal(r, `loadtest: unknown flag "`+flag+`"; `+f.advice+"\n", res.stderr)
			}
			for _, ours := range flagName.FindAllString(f.advice, -1) {
				assert.Regexp(r, ours+`[ \[]`, help)
			}
			assert.True(r, strings.Contains(string(docs), "`--"+strings.Fields(f.theirs)[0]) || f.theirs == "H", "the docs lack %s", f.theirs)
		}
		assert.NotContains(r, r.run("--api-key=hush").stderr, "hush")
		assert.Contains(r, r.run("bench serve --num-prompts 10").stderr, "use --requests")
		assert.NotContains(r, r.run("capacity --request-rate 2").stderr, "use --rate", "that command has no such flag")
		assert.Contains(r, r.run("-model x").stderr, "long flags take two dashes")
	})
}
