package diagnose

import "github.com/loadtest/loadtest/internal/results"

// predictionWarnings leaves out the checks of a measurement, such as of the client, which a prediction has no use for.
func predictionWarnings(m *results.Method, l level) (found []results.Warning) {
	add := func(code, message string) {
		if message != "" {
			found = append(found, results.Warning{Code: code, Message: message})
		}
	}
	if m.Prediction != nil {
		found = append(found, m.Prediction.Warnings...)
	}
	add(results.WarningExtrapolated, l.Extrapolated)
	add("backlog", backlog(m, l))
	add("cap_binding", capBinding(m, l))
	add("rows_changed", rowsChanged(m, l))
	add("few_samples", fewSamples(m, l))
	return found
}
