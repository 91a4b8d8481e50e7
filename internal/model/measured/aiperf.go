package measured

import (
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/results"
)

// This file joins the two files in which AIPerf saves a level: its summary, and its requests.

const aiperfSummary, aiperfRecords = "profile_export_aiperf.json", "profile_export.jsonl"

func isAIPerfRecord(o object) bool { return o.get(aiperf.requests.sent.keys).Exists() }

// readAIPerf takes the objects of either file, and reads the other too if it lies beside it.
func readAIPerf(path, encoding string, objects []object) (*Source, error) {
	stem := strings.TrimSuffix(strings.TrimSuffix(path, filepath.Ext(path)), "_aiperf")
	if !isAIPerfRecord(objects[0]) {
		records, err := readObjects(stem+".jsonl", encoding)
		if len(objects) > 1 {
			records = nil
		}
		s, sourceErr := aiperf.source(path, objects, records)
		if sourceErr == nil && err != nil {
			s.warn(results.WarningUnusedFields,
				"Only the summary was read. The records were not, since %v. Check the .jsonl beside it.", err)
		}
		return s, sourceErr
	}
	for _, summary := range []string{stem + "_aiperf.json", stem + ".json"} {
		if found, err := readObjects(summary, encoding); err != nil {
			return nil, err
		} else if len(found) == 1 && found[0].has(aiperf.mark) {
			return aiperf.source(summary, found, objects)
		}
	}
	return aiperf.source(path, []object{{}}, objects)
}
