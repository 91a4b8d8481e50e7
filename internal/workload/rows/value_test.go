package rows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func cell(text string) Field { return Field{Name: "n", Value: Value{text: text}} }

func TestCountsAsSpreadsheetsWriteThem(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"4808", "4,808", "4 808", "4'808", "4808.0", "4808,0", "4.808e3"} {
		n, err := cell(text).Count()
		require.NoError(t, err)
		assert.Equal(t, 4808, n, text)
	}
	for text, want := range map[string]string{"1.024": "could be thousands", "-1": "not a whole",
		"1.5": "not a whole"} {
		_, err := cell(text).Count()
		assert.ErrorContains(t, err, want)
	}
}

func TestOnePlainDecimalCommaSettlesItsColumn(t *testing.T) {
	t.Parallel()
	all, _, err := readAll(t, save(t, "data", "prompt\tx\ty\na\t1,250\t1,250\nb\t0,5\t7\n"))
	require.NoError(t, err)
	x, _ := all[0][1].Float()
	y, _ := all[0][2].Float()
	assert.Equal(t, []any{1.25, false, 1250.0, true}, []any{x, all[0][1].CommaInDoubt(), y, all[0][2].CommaInDoubt()})
}

func between(c Clock, first, second Field) (time.Duration, error) {
	if _, err := c.Offset(first); err != nil {
		return 0, err
	}
	return c.Offset(second)
}

func TestTimesInTheirSpellings(t *testing.T) {
	t.Parallel()
	const want = 52025 * time.Microsecond
	for first, second := range map[string]string{
		"2023-11-16 18:17:03.9799600":   "2023-11-16 18:17:04.0319850",
		"2023-11-16T18:17:03.97996Z":    "2023-11-16T23:47:04.031985+05:30",
		"2023/11/16 18:17:03.97996 UTC": "2023/11/16 19:17:04.031985 +0100",
		"11/16/2023 6:17:03.97996 PM":   "11/16/2023 6:17:04.031985 PM",
		"16/11/23 23:59:59.97996":       "17/11/23 00:00:00.031985",
		"03/04/2023 18:17:03.97996":     "03/04/2023 18:17:04.031985",
		"16 Nov 2023 18:17:03.97996":    "November 16, 2023 18:17:04.031985",
		"1s":                            "1.052025s",
	} {
		got, err := between(Clock{}, cell(first), cell(second))
		require.NoError(t, err)
		assert.Equal(t, want, got, first)
	}
	got, err := between(Clock{Unit: EpochUnit(1700158623)}, cell("1700158623.97996"), cell("1700158624.031985"))
	require.NoError(t, err)
	assert.Equal(t, want, got, "an epoch time keeps its precision")

	_, err = between(Clock{}, cell("03/04/2023 23:59:59"), cell("04/04/2023 00:00:00"))
	assert.ErrorContains(t, err, "could have the day or the month first")
	_, err = between(Clock{}, cell("11/16/2023 18:17"), cell("11/16/2023 18:18"))
	assert.ErrorContains(t, err, "is not a time")
}

// pyarrow wrote the file. Its two rows are 3 s apart in each column of times, and a day in that of dates.
func TestParquetIsReadByItsTypes(t *testing.T) {
	t.Parallel()
	all, _, err := readAll(t, "testdata/types.parquet")
	require.NoError(t, err)
	const apart = 3 * time.Second
	for key, want := range map[string]time.Duration{
		"durations": apart, "durationms": apart, "durationus": apart, "durationns": apart,
		"timems": apart, "timeus": apart, "timens": apart, "date": 24 * time.Hour,
	} {
		got, err := between(Clock{}, *all[0].Find(key), *all[1].Find(key))
		require.NoError(t, err)
		assert.Equal(t, want, got, key)
	}
	assert.Equal(t, "4294967295", all[0].Find("u32").String())
	assert.Equal(t, "18446744073709551615", all[0].Find("u64").String())
	assert.Contains(t, all[0].Find("sound").String(), "data:audio/flac;base64,")
	assert.Equal(t, "plain", all[1].Find("sound").String())
}
