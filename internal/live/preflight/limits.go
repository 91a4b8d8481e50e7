package preflight

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"github.com/loadtest/loadtest/internal/model/told"
	"github.com/loadtest/loadtest/internal/results"
)

// Limits asks the server for its own settings. One that it does not tell has no basis.
func (s *Server) Limits(ctx context.Context) (l results.Limits) {
	switch s.Kind {
	case VLLM:
		l = told.VLLM(s.cacheConfig(ctx))
	case SGLang:
		var info json.RawMessage
		if s.get(ctx, "/server_info", &info) || s.get(ctx, "/get_server_info", &info) {
			l = told.SGLang(info)
		}
	}
	l.Slots = cmp.Or(l.Slots, told.Limit(s.Slots))
	return l
}

// cacheConfig gives the labels of the metric in which vLLM lists its cache's settings.
// It is nil unless there is one engine.
func (s *Server) cacheConfig(ctx context.Context) map[string]string {
	const name = "vllm:cache_config_info"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, _ := s.target.Call(ctx, s.target.Root("/metrics"), nil) // without it, the fit goes by timings alone
	var wanted bytes.Buffer
	for line := range bytes.Lines(reply.Body) {
		if bytes.HasPrefix(line, []byte(name)) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(prometheus.LegacyValidation)
	families, _ := parser.TextToMetricFamilies(&wanted)
	series := families[name].GetMetric()
	if len(series) != 1 {
		return nil
	}
	labels := map[string]string{}
	for _, label := range series[0].GetLabel() {
		labels[label.GetName()] = label.GetValue()
	}
	return labels
}
