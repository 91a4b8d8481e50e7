package scrape

import (
	"bytes"
	"cmp"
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
	corrupted                       *float64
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
	r.corrupted = cmp.Or(both(r.corrupted, o.corrupted), r.corrupted, o.corrupted)
	r.generated = both(r.generated, o.generated)
	r.lags = r.lags || o.lags
	if r.kvUsage == nil || o.kvUsage != nil && *o.kvUsage > *r.kvUsage {
		r.kvUsage = o.kvUsage
	}
}

// countsLess reports whether a counter has fallen since an earlier reading.
func (r *reading) countsLess(earlier *reading) bool {
	fell := func(now, before *float64) bool { return before != nil && (now == nil || *now < *before) }
	return r.queries < earlier.queries || fell(r.generated, earlier.generated) ||
		fell(r.preemptions, earlier.preemptions)
}

// countersPlus adds its counters to others, which may be nil, and leaves out its gauges.
func (r *reading) countersPlus(others *reading) *reading {
	sum := *r
	sum.running, sum.waiting, sum.acceptance, sum.kvUsage = 0, 0, 0, nil
	if others != nil {
		sum.add(others)
	}
	return &sum
}

var knownNames = func() map[string]bool {
	known := map[string]bool{}
	for _, e := range engines {
		for _, name := range slices.Concat(
			e.running, e.inFlight, e.waiting, e.kvUsage, e.hits, e.queries, e.misses,
			e.preemptions, e.generated, e.corrupted, e.drafted, e.accepted, e.acceptance,
		) {
			known[name] = true
		}
	}
	return known
}()

// families are a page's series, by their metric's name.
type families map[string]*dto.MetricFamily

// parseOnly reads some metrics of a page in Prometheus's text format.
// Histograms are most of a page, and parsing them would take CPU from the timing.
func parseOnly(body []byte, wanted func(name []byte) bool) families {
	var kept bytes.Buffer
	for line := range bytes.Lines(body) {
		end := bytes.IndexAny(line, "{ ")
		if end > 0 && wanted(line[:end]) {
			kept.Write(bytes.TrimSpace(line))
			kept.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	page, _ := parser.TextToMetricFamilies(&kept) // what came before a fault is still good
	return page
}

// keepModel drops the series of other models, if the page has any of this one.
// A model's series may be missing until it has counted something, and another's must not stand in for it.
func (f families) keepModel(name string) {
	ours, listed := hasLabel(modelLabels, name), false
	for _, family := range f {
		listed = listed || slices.ContainsFunc(family.GetMetric(), ours)
	}
	if name == "" || !listed {
		return
	}
	namesModel := func(l *dto.LabelPair) bool { return slices.Contains(modelLabels, l.GetName()) }
	for _, family := range f {
		family.Metric = slices.DeleteFunc(family.Metric, func(s *dto.Metric) bool {
			return slices.ContainsFunc(s.GetLabel(), namesModel) && !ours(s)
		})
	}
}

// values are those of the first of the names that has any.
func (f families) values(names []string) []float64 {
	for _, name := range names {
		found := distinctValues(slices.Clone(f[name].GetMetric()))
		if found != nil {
			return found
		}
	}
	return nil
}

func (f families) total(names []string) float64 { return floats.Sum(f.values(names)) }

// parse returns nil if no known engine counts its requests on the page.
func parse(body []byte, modelName string) *reading {
	page := parseOnly(body, func(name []byte) bool { return knownNames[string(name)] })
	page.keepModel(modelName)
	for _, e := range engines {
		if page.values(e.running) != nil || page.values(e.inFlight) != nil {
			return page.readAs(e)
		}
	}
	return nil
}

func (f families) readAs(e engine) *reading {
	r := &reading{
		running: f.total(e.running), waiting: f.total(e.waiting), hits: f.total(e.hits), queries: f.total(e.queries),
		drafted: f.total(e.drafted), accepted: f.total(e.accepted), lags: e.lags,
	}
	if e.inFlight != nil {
		r.running = max(0, f.total(e.inFlight)-r.waiting)
	}
	if e.misses != nil {
		r.queries = r.hits + f.total(e.misses)
	}
	usage := f.values(e.kvUsage)
	if usage != nil {
		r.kvUsage = new(slices.Max(usage)) // the fullest cache is the one that preempts
	}
	if f.values(e.preemptions) != nil {
		r.preemptions = new(f.total(e.preemptions))
	}
	if f.values(e.generated) != nil {
		r.generated = new(f.total(e.generated))
	}
	if f.values(e.corrupted) != nil {
		r.corrupted = new(f.total(e.corrupted))
	}
	shares := f.values(e.acceptance)
	if shares != nil {
		r.acceptance = floats.Sum(shares) / float64(len(shares))
	}
	return r
}

// distinctValues gives one value for each part of the server that has requests of its own.
func distinctValues(series []*dto.Metric) (values []float64) {
	isTotal := hasLabel(partLabels, "")
	if slices.ContainsFunc(series, isTotal) {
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
