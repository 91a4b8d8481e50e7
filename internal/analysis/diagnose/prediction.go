package diagnose

import "github.com/loadtest/loadtest/internal/results"

// predictionWarnings leaves out the checks of a measurement, such as of the client, which a prediction has no use for.
func predictionWarnings(m *results.Method, l level) (found []results.Warning) {
	add := func(code results.WarningCode, message string) {
		if message != "" {
			found = append(found, results.Warning{Code: code, Message: message})
		}
	}
	if m.Prediction != nil {
		found = append(found, m.Prediction.Warnings...)
	}
	add(results.WarningExtrapolated, l.Extrapolated)
	add(results.WarningBacklog, backlog(m, l))
	add(results.WarningCapBinding, capBinding(m, l))
	add(results.WarningRowsChanged, rowsChanged(m, l))
	add(results.WarningFewSamples, fewSamples(m, l))
	return found
}
