package diagnose

import (
	"cmp"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// This file has the warnings about the server's metrics and its profiler.

func noMetrics(m *results.Method, l level) results.Warning {
	if m.SilentMetrics != nil {
		return results.Warningf(results.WarningNoMetrics,
			"Some addresses gave no metrics. %s gave neither an engine's nor a DCGM exporter's, "+
				"so the figures from the others may be only a part. Check --metrics-url.",
			strings.Join(m.SilentMetrics, " and "))
	}
	return warnIf(m.MetricsURL != "" && len(l.Samples) == 0 && l.Duration > 1, results.WarningNoMetrics,
		"The server's metrics are missing. %s gave no count of running requests, "+
			"as when a server is started with metrics off. Check --metrics-url.", m.MetricsURL)
}

func gpuStale(_ *results.Method, l level) results.Warning {
	return warnIf(l.GPU != nil && l.GPU.Readings == 0, results.WarningGPUStale,
		"The GPU's readings did not change. So they may be from before this level. "+
			"The DCGM exporter takes them every 30 s, unless its --collect-interval is lower. Run longer.")
}

func disturbed(_ *results.Method, l level) results.Warning {
	p := l.ServerProfile
	if !l.Disturbed || p == nil || p.Start == nil || p.End == nil {
		return none
	}
	return results.Warningf(results.WarningDisturbed,
		"The server's profiler slowed this level. It ran for %s. The trace is in the server's own folder for them, "+
			"and loadtest profile --trace FILE reads it. Ignore its figures.", human.Ms((*p.End - *p.Start).Ms()))
}

func noServerProfile(_ *results.Method, l level) results.Warning {
	p := cmp.Or(l.ServerProfile, new(results.ServerProfile))
	return warnIf(p.Error != "", results.WarningNoServerProfile,
		"There may be no trace. The reason: %s. Turn on the server's profiler.", p.Error)
}
