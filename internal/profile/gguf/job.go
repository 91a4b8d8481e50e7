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

// KVTypes are the types that a KV cache can have.
var KVTypes = []string{"f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"}

// UsualStepTokens is llama.cpp's usual micro-batch. A longer prompt takes several passes, as it does in the server.
const UsualStepTokens = 512

// Job profiles each model with each combination of the listed settings. An empty list leaves the Request's own.
// The Library of its Request is as the user named it, until Prepare.
type Job struct {
	Request
	Models                       []string
	Batches, ThreadCounts, Steps []int
	FlashSettings, CacheTypes    []string

	paths     []string
	collector string
}

// Prepare finds the models, the library and the collector.
func (j *Job) Prepare(getenv func(string) string) (err error) {
	if len(j.Models) == 0 {
		return nil
	}
	const most = 64
	if j.Count() > most {
		return fmt.Errorf("that makes %d profiles, over the limit of %d; list fewer values", j.Count(), most)
	}
	for _, s := range j.settings() {
		// llama.cpp keeps quantized values only in the layout that flash attention reads.
		if s.FlashAttention == "off" && strings.Contains(s.KVType, "q") {
			return fmt.Errorf("a %s KV cache needs flash attention; "+
				"profile --flash-attn off with f16 in a command of its own", s.KVType)
		}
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

// setting is one combination, named by what varies.
type setting struct {
	Request
	label string
}

// vary makes a copy of each setting for each value.
func vary[T any](settings []setting, values []T, format string, field func(*Request) *T) (varied []setting) {
	if len(values) == 0 {
		return settings
	}
	for _, s := range settings {
		for _, value := range values {
			one := s
			*field(&one.Request) = value
			if len(values) > 1 {
				one.label += ", " + fmt.Sprintf(format, value)
			}
			varied = append(varied, one)
		}
	}
	return varied
}

func (j *Job) settings() []setting {
	all := []setting{{Request: j.Request}}
	all[0].Batch, all[0].StepTokens = 1, UsualStepTokens
	all = vary(all, j.Batches, "batch %d", func(r *Request) *int { return &r.Batch })
	all = vary(all, j.ThreadCounts, "threads %d", func(r *Request) *int { return &r.Threads })
	all = vary(all, j.Steps, "ubatch %d", func(r *Request) *int { return &r.StepTokens })
	all = vary(all, j.FlashSettings, "flash %s", func(r *Request) *string { return &r.FlashAttention })
	return vary(all, j.CacheTypes, "KV %s", func(r *Request) *string { return &r.KVType })
}

// Count is how many profiles Run will make.
func (j *Job) Count() int {
	count := len(j.Models)
	for _, values := range []int{
		len(j.Batches), len(j.ThreadCounts), len(j.Steps), len(j.FlashSettings), len(j.CacheTypes),
	} {
		count *= max(1, values)
	}
	return count
}

// Run makes the profiles one after another. With an error, it returns those that it has.
func (j *Job) Run(ctx context.Context, say func(string)) (profiles []*profile.Profile, err error) {
	for i, name := range j.Models {
		for _, s := range j.settings() {
			s.Model, s.label = j.paths[i], strings.TrimSuffix(filepath.Base(name), ".gguf")+s.label
			p, err := collect(ctx, j.collector, s.Request, func(text string) { say(s.label + ": " + text) })
			if err != nil {
				return profiles, err
			}
			p.Label, p.Method.Model = s.label, name
			profiles = append(profiles, p)
		}
	}
	return profiles, nil
}
