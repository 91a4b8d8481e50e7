package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// doubling has 40 definitions, each of which refers twice to the next.
func doubling(keyword, root string) []byte {
	var defs strings.Builder
	for i := range 40 {
		fmt.Fprintf(&defs, `"d%d": {%q: [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[3]d"}]}, `, i, keyword, i+1)
	}
	return fmt.Appendf(nil, `{"$defs": {%s "d40": {"type": "object"}}, %s}`, &defs, root)
}

func TestASchemaThatDoublesIsRefused(t *testing.T) {
	t.Parallel()
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, root := range []string{
			`"$ref": "#/$defs/d0"`, `"properties": {"a": {"items": {"$ref": "#/$defs/d0"}}}`,
			`"type": "object", "additionalProperties": {"not": {"$ref": "#/$defs/d0"}}`,
		} {
			_, err := Compile(doubling(keyword, root))
			assert.ErrorContains(t, err, "limit of 10,000 subschemas", keyword, root)
		}
	}
	_, err := Compile([]byte(`{"$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}}`))
	assert.ErrorContains(t, err, "use $ref")
}

func TestASchemaThatWouldTakeMinutesToCompileIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		strings.Repeat(`{"items":`, 4000) + "{}" + strings.Repeat("}", 4000),
		`{"anyOf": [` + strings.Repeat("true,", 70_000) + "{}]}",
		`{"properties": {"` + strings.Repeat("a", 500_000) + `": {"anyOf": [` + strings.Repeat("{},", 4000) + "{}]}}}",
	} {
		_, err := Compile([]byte(text))
		assert.ErrorContains(t, err, "limit of 5,000 objects, 100 levels")
	}
}

func TestAReplyThatMakesTheWorkDoubleEndsItsCheck(t *testing.T) {
	t.Parallel()
	v, err := Compile([]byte(`{"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}`))
	require.NoError(t, err)
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	assert.NoError(t, v.Check(nested(8)))
	assert.NoError(t, v.Check("["+strings.Repeat("1,", 100_000)+"1]"), "a long reply has more steps")
	assert.ErrorIs(t, v.Check(nested(60)), ErrTooCostly)
}

func TestAMismatchNamesOnlyWhatTheSchemaDoes(t *testing.T) {
	t.Parallel()
	v, err := Compile([]byte(`{"$schema": "http://json-schema.org/draft-07/schema#",
		"properties": {"people": {"items": {"additionalProperties": {"format": "date"}}}}}`))
	require.NoError(t, err)
	assert.NoError(t, v.Check(`{"people": [{"Ada": "1815-12-10"}]}`))
	assert.ErrorIs(t, v.Check(`{"people"`), ErrNotJSON)
	for _, name := range []string{"Ada", "5550123"} {
		assert.EqualError(t, v.Check(`{"people": [{}, {"`+name+`": "ill"}]}`),
			"the reply does not match the schema: at /people/1/* it breaks format")
	}
}
