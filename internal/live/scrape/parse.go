package scrape

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"gonum.org/v1/gonum/floats"
)

// reading is what one page of metrics says.
type reading struct {
	running, waiting                float64
	kvUsage, preemptions, generated *float64
	drafted, accepted, acceptance   float64
	hits, queries                   float64
	lags                            bool
}

// add makes it the reading of two servers together.
func (r *reading) add(o *reading) {
	both := func(a, b *float64) *float64 {
		if a == nil || b == nil {
			return nil
		}
		return new(*a + *b)
	}
	r.running += o.running
	r.waiting += o.waiting
	r.hits += o.hits
	r.queries += o.queries
	r.drafted += o.drafted
	r.accepted += o.accepted
	r.acceptance = cmp.Or(r.acceptance, o.acceptance)
	r.preemptions = cmp.Or(both(r.preemptions, o.preemptions), r.preemptions, o.preemptions)
	r.generated = both(r.generated, o.generated)
	r.lags = r.lags || o.lags
	if r.kvUsage == nil || o.kvUsage != nil && *o.kvUsage > *r.kvUsage {
		r.kvUsage = o.kvUsage
	}
}

var knownNames = func() map[string]bool {
	known := map[string]bool{}
	for _, e := range engines {
		for _, name := range slices.Concat(e.running, e.inFlight, e.waiting, e.kvUsage, e.hits, e.queries, e.misses, e.preemptions, e.generated, e.drafted, e.accepted, e.acceptance) {
			known[name] = true
		}
	}
	return known
}()

// parse reads a page in Prometheus's text format. It returns nil if no known engine counts its requests there.
func parse(body []byte, modelName string) *reading {
	// Histograms are most of the page, and parsing them would take CPU from the timing.
	var wanted bytes.Buffer
	for line := range bytes.Lines(body) {
		if end := bytes.IndexAny(line, "{ "); end > 0 && knownNames[string(line[:end])] {
			wanted.Write(bytes.TrimSpace(line))
			wanted.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, _ := parser.TextToMetricFamilies(&wanted) // what came before a fault is still good
	// A model's series may be missing until it has counted something, and another's must not stand in for it.
	ours := hasLabel(modelLabels, modelName)
	named := modelName != "" && slices.ContainsFunc(slices.Collect(maps.Values(families)), func(f *dto.MetricFamily) bool { return slices.ContainsFunc(f.GetMetric(), ours) })
	others := func(s *dto.Metric) bool {
		labelled := slices.ContainsFunc(s.GetLabel(), func(l *dto.LabelPair) bool { return slices.Contains(modelLabels, l.GetName()) })
		return named && labelled && !ours(s)
	}
	values := func(names []string) []float64 {
		for _, name := range names {
			if found := distinctValues(slices.DeleteFunc(slices.Clone(families[name].GetMetric()), others)); found != nil {
				return found
			}
		}
		return nil
	}
	total := func(names []string) float64 { return floats.Sum(values(names)) }

	for _, e := range engines {
		if values(e.running) == nil && values(e.inFlight) == nil {
			continue
		}
		r := &reading{running: total(e.running), waiting: total(e.waiting), hits: total(e.hits), queries: total(e.queries), lags: e.lags}
		if e.inFlight != nil {
			r.running = max(0, total(e.inFlight)-r.waiting)
		}
		if e.misses != nil {
			r.queries = r.hits + total(e.misses)
		}
		if usage := values(e.kvUsage); usage != nil {
			r.kvUsage = new(slices.Max(usage)) // the fullest cache is the one that preempts
		}
		if values(e.preemptions) != nil {
			r.preemptions = new(total(e.preemptions))
		}
		if values(e.generated) != nil {
			r.generated = new(total(e.generated))
		}
		r.drafted, r.accepted = total(e.drafted), total(e.accepted)
		if shares := values(e.acceptance); shares != nil {
			r.acceptance = floats.Sum(shares) / float64(len(shares))
		}
		return r
	}
	return nil
}

// distinctValues gives one value for each part of the server that has requests of its own.
func distinctValues(series []*dto.Metric) (values []float64) {
	if isTotal := hasLabel(partLabels, ""); slices.ContainsFunc(series, isTotal) {
		series = slices.DeleteFunc(series, func(s *dto.Metric) bool { return !isTotal(s) })
	}
	places := map[string]int{}
	for _, s := range series {
		v := s.GetUntyped().GetValue()
		if math.IsNaN(v) || math.IsInf(v, 0) {
			continue
		}
		var part string
		for _, l := range s.GetLabel() {
			if !slices.Contains(replicaLabels, l.GetName()) {
				part += l.GetName() + "=" + l.GetValue() + "\x00"
			}
		}
		if i, seen := places[part]; seen {
			values[i] = max(values[i], v)
		} else {
			places[part] = len(values)
			values = append(values, v)
		}
	}
	return values
}

// hasLabel returns a test of whether one of the labels has that value in a series.
func hasLabel(labels []string, value string) func(*dto.Metric) bool {
	return func(s *dto.Metric) bool {
		return slices.ContainsFunc(s.GetLabel(), func(l *dto.LabelPair) bool {
			return l.GetValue() == value && slices.Contains(labels, l.GetName())
		})
	}
}
