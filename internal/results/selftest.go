package results

import "time"

// Selftest is the instrument's own error, at rising loads.
type Selftest struct {
	Kind   string         `json:"kind"`
	Format int            `json:"format"`
	Steps  []SelftestStep `json:"steps"`
	// Highest is the last trustworthy step; nil if not even the first was.
	Highest *SelftestStep `json:"highest"`
	// Limit is what ended the test: "client", "reference" or "none".
	Limit string `json:"limit"`
	// Setup is the same in every selftest, and is only shown.
	Setup SelftestSetup `json:"-"`
}

// SelftestStep is one load. An error is our figure minus the server's.
type SelftestStep struct {
	Rate        float64  `json:"rate"`
	Streams     int      `json:"streams"`
	TTFT50      *float64 `json:"ttft_p50_error_ms"`
	TTFT99      *float64 `json:"ttft_p99_error_ms"`
	ITL         *float64 `json:"itl_error_share"`
	SendLag     *float64 `json:"send_lag_p99_ms"`
	Trustworthy bool     `json:"trustworthy"`
}

// SelftestSetup is the reference server's timing, and the errors within which a load is trustworthy.
type SelftestSetup struct {
	TTFT, Gap                      time.Duration
	MedianTolerance, TailTolerance float64 // ms of TTFT, at p50 and p99
	ITLTolerance                   float64 // a share
}
