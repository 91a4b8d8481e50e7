package stretch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestBoundsAreFoundAcrossMidnightAndZones(t *testing.T) {
	// After a minute of warm-up, the load begins at 22:00:20 by a clock that is an hour ahead of UTC.
	m := &results.Method{StartedAt: time.Date(2027, 1, 30, 20, 59, 20, 0, time.UTC), UTCOffset: 3600}
	for _, c := range []struct {
		hours          time.Duration
		from, to, want string
	}{
		{12, "2h10m", "2h20m", "31 00:10:20 to 31 00:20:20"},
		{12, "02:14", "02:14:30", "31 02:14:00 to 31 02:14:30"},
		{12, "23:50", "0:10", "30 23:50:00 to 31 00:10:00"},
		{12, "01:14Z", "03:20+02:00", "31 02:14:00 to 31 02:20:00"},
		{12, "2027-01-31 02:14", "2027-01-31T02:00:00Z", "31 02:14:00 to 31 03:00:00"},
		{12, "2027-01-31 01:14:07 UTC", "03:20:00 UTC+02:00", "31 02:14:07 to 31 02:20:00"},
		{12, "2027-01-30 20:14:07,250 -0500", "02:20+01", "31 02:14:07 to 31 02:20:00"},
		{12, "11pm", "2:14 AM", "30 23:00:00 to 31 02:14:00"},
		{12, "2027-01-31", "150 min", "31 00:00:00 to 31 00:30:20"},
		{12, "-10m", "", "31 09:50:20 to 31 10:00:20"},
		{12, "-20h", "-11h", "30 22:00:20 to 30 23:00:20"},
		{72, "1d2h", "2d", "01 00:00:20 to 01 22:00:20"},
		{12, "09:00", "", "31 09:00:00 to 31 10:00:20"},
		{12, "22:00", "", "30 22:00:20 to 31 10:00:20"},
		{12, "", "23:00", "30 22:00:20 to 30 23:00:00"},
		{12, "21:00", "23:00", "30 22:00:20 to 30 23:00:00"},
		{12, "1h", "02:00", "30 23:00:20 to 31 02:00:00"},
		{12, "11h", "20h", "31 09:00:20 to 31 10:00:20"},
		{12, "02:20", "02:10", "no part of the load"},
		{12, "2h", "1h", "no part of the load"},
		{12, "13h", "", "ran for 12h, from 2027-01-30 22:00:20 to 2027-01-31 10:00:20 UTC+01:00"},
		{12, "15:00", "", "no part of the load"},
		{12, "", "15:00", "no part of the load"},
		{12, "9999-01-01 00:00", "", "no part of the load"},
		{12, "2562047h47m", "", "no part of the load"},
		{30, "23:00", "23:10", `more than once in the run; add its date, as in "2027-01-30 23:00:00"`},
		{30, "12:00", "12:10", "31 12:00:00 to 31 12:10:00"},
		{30, "2027-01-31 23:00", "23:10", "31 23:00:00 to 31 23:10:00"},
	} {
		var bounds [2]*Bound
		for i, text := range []string{c.from, c.to} {
			if text != "" {
				var err error
				bounds[i], err = ParseBound(text)
				require.NoError(t, err)
			}
		}
		load := results.Stretch{From: stats.Time(time.Minute), To: stats.Time(time.Minute + c.hours*time.Hour)}
		part, err := resolve(m, load, bounds[0], bounds[1])
		if err != nil {
			assert.Contains(t, err.Error(), c.want, c)
			continue
		}
		const layout = "02 15:04:05"
		assert.Equal(t, c.want, m.Clock(part.From).Format(layout)+" to "+m.Clock(part.To).Format(layout), c)
	}
}

func TestWhatIsNoTimeIsRefused(t *testing.T) {
	for _, text := range []string{"", "90", "25:00", "14pm", "02:14 CST", "31/01/2027 02:14"} {
		_, err := ParseBound(text)
		assert.ErrorContains(t, err, "try 2h10m, 02:14", text)
	}
}
