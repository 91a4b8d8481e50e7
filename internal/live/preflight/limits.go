package preflight

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"github.com/loadtest/loadtest/internal/results"
)

// Limits asks the server for its own settings. One that it does not tell has no basis.
func (s *Server) Limits(ctx context.Context) (l results.Limits) {
	l.Slots = told(s.Slots)
	switch s.Kind {
	case VLLM:
		config := s.cacheConfig(ctx)
		number := func(label string) int {
			n, _ := strconv.Atoi(config[label]) // it may be "None"
			return n
		}
		l.KVTokens = told(cmp.Or(number("kv_cache_size_tokens"), number("num_gpu_blocks")*number("block_size")))
		if caches, err := strconv.ParseBool(strings.ToLower(config["enable_prefix_caching"])); err == nil {
			l.PrefixCache = toldSwitch(caches)
		}
	case SGLang:
		var info struct {
			Slots    int   `json:"max_running_requests"`
			KVTokens int   `json:"max_total_num_tokens"`
			Chunk    int   `json:"chunked_prefill_size"`
			NoCache  *bool `json:"disable_radix_cache"`
			Replicas int   `json:"dp_size"`
		}
		if !s.get(ctx, "/server_info", &info) && !s.get(ctx, "/get_server_info", &info) || info.Replicas > 1 {
			return l
		}
		l.Slots, l.KVTokens, l.TokenBudget = told(info.Slots), told(info.KVTokens), told(info.Chunk)
		if info.NoCache != nil {
			l.PrefixCache = toldSwitch(!*info.NoCache)
		}
	}
	return l
}

func told(value int) results.Limit {
	const most = 1 << 40
	if value <= 0 || value > most {
		return results.Limit{}
	}
	return results.Limit{Value: value, Basis: results.Told}
}

func toldSwitch(on bool) results.Limit {
	if on {
		return told(1)
	}
	return results.Limit{Basis: results.Told}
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
