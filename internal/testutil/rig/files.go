package rig

import (
	"encoding/csv"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Everything returns all that a command printed and wrote.
func (r *Rig) Everything(res Result) string {
	text := res.Stdout + res.Stderr
	require.NoError(r, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			text += r.Read(path)
		}
		return err
	}))
	return text
}

// ModelFile writes a fit by hand: slots that each serve a request of 10 tokens in 100 ms.
func (r *Rig) ModelFile(slots int) {
	r.Write("fit.json", fmt.Sprintf(
		`{"kind": "fit", "format": 1, "model": {"step_ms": 10, "slots": %d}, "errors": {"ttft_ms.p95": 0.05},
		"check": {"measured": {"ttft_ms.p50": 10}, "predicted": {"ttft_ms.p50": 10}},
		"limits": {"slots": {"value": %[1]d, "basis": "told"}, "prefix_cache": {"basis": "unreached"}},
		"seen": {"prompt_tokens": 200, "context_tokens": 400, "streams": %[1]d}}`, slots))
}

// Keeps checks that now has all that was saved. It may have more.
func Keeps(t *testing.T, path string, saved, now any) {
	switch saved := saved.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for key, value := range saved {
			if assert.Contains(t, fields, key, path) {
				Keeps(t, path+"."+key, value, fields[key])
			}
		}
	case []any:
		if items, _ := now.([]any); assert.Len(t, items, len(saved), path) {
			for i := range saved {
				Keeps(t, fmt.Sprint(path, ".", i), saved[i], items[i])
			}
		}
	default:
		assert.Equal(t, saved, now, path)
	}
}

func (r *Rig) Records(dir string) (records []*stats.Record) {
	saved, err := store.Read(dir)
	require.NoError(r, err)
	require.NoError(r, saved.Records(func(rec *stats.Record) { records = append(records, rec) }))
	return records
}

func (r *Rig) SavedFit(path string) *results.Fit {
	f, err := store.ReadFit(path)
	require.NoError(r, err)
	return f
}

func (r *Rig) Read(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(r, err)
	return string(data)
}

func (r *Rig) Write(path, text string) {
	require.NoError(r, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(r, os.WriteFile(path, []byte(text), 0o666))
}

func (r *Rig) Rows(text string) (rows []map[string]string) {
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(r, err)
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}
