package gguf

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/profile"
)

// llama.cpp's own limits: LLAMA_MAX_SEQ and GGML_MAX_N_THREADS.
const (
	MostSequences = 256
	MostThreads   = 512
)

// Job profiles each model at each batch size. The Library of its Request is as the user named it, until Prepare.
type Job struct {
	Request
	Models  []string
	Batches []int

	paths     []string
	collector string
}

// Prepare finds the models, the library and the collector.
func (j *Job) Prepare(getenv func(string) string) (err error) {
	if len(j.Models) == 0 {
		return nil
	}
	if len(j.Batches) == 0 {
		j.Batches = []int{1}
	}
	for _, name := range j.Models {
		path, err := findModel(name, getenv)
		if err != nil {
			return err
		}
		j.paths = append(j.paths, path)
	}
	if j.collector, err = findCollector(getenv); err == nil {
		j.Library, err = findLibrary(j.Library, getenv)
	}
	return err
}

// Count is how many profiles Run will make.
func (j *Job) Count() int { return len(j.Models) * len(j.Batches) }

// Run makes the profiles one after another. With an error, it returns those that it has.
func (j *Job) Run(ctx context.Context, say func(string)) (profiles []*profile.Profile, err error) {
	for i, name := range j.Models {
		for _, batch := range j.Batches {
			req, label := j.Request, strings.TrimSuffix(filepath.Base(name), ".gguf")
			req.Model, req.Batch = j.paths[i], batch
			if len(j.Batches) > 1 {
				label += fmt.Sprintf(", batch %d", batch)
			}
			p, err := collect(ctx, j.collector, req, func(text string) { say(label + ": " + text) })
			if err != nil {
				return profiles, err
			}
			p.Label, p.Method.Model = label, name
			profiles = append(profiles, p)
		}
	}
	return profiles, nil
}
