package diagnose

import (
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file has the warnings about the server's metrics and its profiler.

func noMetrics(m *results.Method, l level) string {
	if m.SilentMetrics != nil {
		return strings.Join(m.SilentMetrics, " and ") + " gave neither an engine's nor a DCGM exporter's metrics, " +
			"so the figures from the others may be only a part; check --metrics-url."
	}
	return human.When(m.MetricsURL != "" && len(l.Samples) == 0 && l.Duration > 1,
		"%s gave no count of running requests; check --metrics-url, and that the server was started with metrics on.",
		m.MetricsURL)
}

func gpuStale(_ *results.Method, l level) string {
	return human.When(l.GPU != nil && l.GPU.Readings == 0,
		"The DCGM exporter's readings did not change, so they may be from before this level. "+
			"It takes them every 30 s unless told otherwise; run longer, or lower its --collect-interval.")
}

func disturbed(_ *results.Method, l level) string {
	p := l.ServerProfile
	if l.Disturbed && p != nil && p.Start != nil && p.End != nil {
		return "The server's profiler ran for " + human.Ms((*p.End - *p.Start).Ms()) +
			" of this level, and slowed it; do not rely on its figures. " +
			"The trace is in the server's own folder for them; read it with loadtest profile --trace FILE."
	}
	return ""
}

func noServerProfile(_ *results.Method, l level) string {
	p := l.ServerProfile
	if p != nil && p.Error != "" {
		return "There may be no trace: " + p.Error + "."
	}
	return ""
}
