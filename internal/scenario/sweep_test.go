package scenario

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestACommaInsideJSONStaysInItsValue(t *testing.T) {
	t.Parallel()
	for list, want := range map[string][]string{
		`1,2, 4`:                             {"1", "2", "4"},
		`{"a":1,"b":2},{"a":3,"b":4}`:        {`{"a":1,"b":2}`, `{"a":3,"b":4}`},
		`[1,2],[1,[2,4]],8`:                  {"[1,2]", "[1,[2,4]]", "8"},
		`{"stop":"},\"]"},{}`:                {`{"stop":"},\"]"}`, "{}"},
		`--config={"a":1,"b":2},--eager`:     {`--config={"a":1,"b":2}`, "--eager"},
		`http://[::1]:8000,http://[::1]:801`: {"http://[::1]:8000", "http://[::1]:801"},
		`5",7",:]`:                           {`5"`, `7"`, ":]"},
	} {
		var w Sweep
		require.NoError(t, w.addDimension("c="+list))
		assert.Equal(t, want, w.Vary[0].Values)
	}
	assert.ErrorContains(t, new(Sweep).addDimension(`c={"a":1,{"a":2}`), "never closed")
}

func TestAScenarioVariesJSONInEveryForm(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`'c={"a":1,"b":2},{"a":3}'`,
		`c: '{"a":1,"b":2},{"a":3}'`,
		`c: ['{"a":1,"b":2}', '{"a":3}']`,
		`c: [{a: 1, b: 2}, {a: 3}]`,
	} {
		var document yaml.Node
		require.NoError(t, yaml.Unmarshal([]byte(text), &document))
		var w Sweep
		require.NoError(t, w.loadVary(loader{}, document.Content[0]), text)
		assert.Equal(t, []Dimension{{"c", []string{`{"a":1,"b":2}`, `{"a":3}`}}}, w.Vary, text)
	}
}

func TestExclusionsLeaveCombinationsOut(t *testing.T) {
	t.Parallel()
	gridWithout := func(exclude ...string) (*Grid, error) {
		w := Sweep{Exclude: exclude, Listed: []Variant{
			{Settings: []Setting{{"gpu", "a"}}}, {Settings: []Setting{{"gpu", "b"}}},
		}}
		require.NoError(t, w.addDimension("tp=1,2,4"))
		require.NoError(t, w.addDimension(`c={"a":1,"b":2},big`))
		return w.Grid()
	}
	g, err := gridWithout("tp=1, c=big", `gpu=b,c={"a":1,"b":2}`, "gpu=b,tp=1")
	require.NoError(t, err)
	assert.Equal(t, []Point{{0, 0, 0}, {0, 1, 0}, {0, 1, 1}, {0, 2, 0}, {0, 2, 1}, {1, 1, 1}, {1, 2, 1}},
		slices.Collect(g.Points(nil)))
	assert.Equal(t, 7, g.Size())

	for exclude, want := range map[string]string{
		"tp=3": "not among those", "pt=1": "is not varied", "tp=1,tp=2": "one value for each name",
		"tp=1,2": "one value for each name", "gpu=c": "no listed variant",
	} {
		_, err := gridWithout(exclude)
		assert.ErrorContains(t, err, want)
	}
	_, err = gridWithout("gpu=a", "gpu=b")
	assert.ErrorContains(t, err, "leaves no combination")
}
