package human

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRoundingNeverMisleads(t *testing.T) {
	for _, c := range [][2]string{
		{Ms(999.4), "999 ms"}, {Ms(999.6), "1.00 s"}, {Ms(9.996), "10.0 ms"}, {Ms(43_200_400), "12h"},
		{Percent(0.99999), "99.999%"}, {Percent(1), "100%"}, {Percent(0.00001), "0.001%"},
		{Number(0.01234), "0.0123"}, {Number(1234567.4), "1,234,567"}, {Count(-123456), "-123,456"},
	} {
		assert.Equal(t, c[1], c[0])
	}
}

func TestForeignTextStaysText(t *testing.T) {
	assert.Equal(t, "a [2Jb c?", Line("a\x1b[2Jb\u202e\r\nc\xff"))
	assert.Equal(t, `'it'\''s $HOME'`, Shell("it's $HOME"))
	assert.Equal(t, "''", Shell(""))
}
