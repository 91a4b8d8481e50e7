package measured

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/model/told"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// This file keeps what measurements say of their server, and refuses those of different ones.

// Server is what is known of the one that was measured.
type Server struct {
	Told     results.Limits
	settings map[string]setting
}

type setting struct{ value, place string }

// settingNames are the settings that change a server's speed, each with its other spellings: in SGLang's server_info,
// in vLLM's --metadata and sweeps, and as a table's columns. No other is read, since it might be a secret.
var settingNames = []string{
	"model model_id method.model", "engine framework", "version", "gpu hw hardware", "quantization precision",
	"tp_size tp tensor_parallel_size", "pp_size pp pipeline_parallel_size", "dp_size dp data_parallel_size",
	"ep_size", "attn_dp_size", "dtype", "kv_cache_dtype", "attention_backend", "speculative_algorithm",
	"max_running_requests max_num_seqs slots", "chunked_prefill_size max_num_batched_tokens",
	"mem_fraction_static gpu_memory_utilization", "disable_radix_cache", "enable_prefix_caching", "schedule_policy",
}

// settingOf maps the key of each spelling to the first.
var settingOf = func() map[string]string {
	names := map[string]string{}
	for _, line := range settingNames {
		spellings := strings.Fields(line)
		for _, spelling := range spellings {
			names[rows.Key(spelling)] = spellings[0]
		}
	}
	return names
}()

// engineOf maps the names that people give an engine to ours.
var engineOf = map[string]string{
	"vllm": "vllm", "sglang": "sglang", "trt": "tensorrt-llm", "trtllm": "tensorrt-llm", "tensorrtllm": "tensorrt-llm",
}

// Setting is the value of one such as "model" or "engine". It is empty if none is known.
func (s *Server) Setting(name string) string { return s.settings[name].value }

// Note takes a value that a file has at some place, if its key is a setting's. An error says that another differs.
func (s *Server) Note(place, key, value string) error {
	name := settingOf[rows.Key(key)]
	if name == "" {
		return nil
	}
	var gate redact.Gate
	if strings.Contains(value, "://") {
		value = gate.URL(value)
	}
	value = gate.Name(strings.TrimSpace(value))
	if name == "engine" {
		value = cmp.Or(engineOf[rows.Key(value)], value)
	}
	earlier, known := s.settings[name]
	switch {
	case value == "" || value == "unknown":
	case !known:
		if s.settings == nil {
			s.settings = map[string]setting{}
		}
		s.settings[name] = setting{value, place}
	case !strings.EqualFold(earlier.value, value):
		return fmt.Errorf("%s is %q in %s but %q in %s, and a fit is of one server; fit each by itself",
			name, earlier.value, earlier.place, value, place)
	}
	return nil
}

// Join adds what another file says of the server. An error says that it is not the same one.
func (s *Server) Join(other Server) error {
	s.Told = results.Limits{
		Slots:       cmp.Or(s.Told.Slots, other.Told.Slots),
		TokenBudget: cmp.Or(s.Told.TokenBudget, other.Told.TokenBudget),
		KVTokens:    cmp.Or(s.Told.KVTokens, other.Told.KVTokens),
		PrefixCache: cmp.Or(s.Told.PrefixCache, other.Told.PrefixCache),
	}
	for _, name := range slices.Sorted(maps.Keys(other.settings)) {
		if err := s.Note(other.settings[name].place, name, other.settings[name].value); err != nil {
			return err
		}
	}
	return nil
}

// server reads what one level says of its server.
func (t *tool) server(place string, level object) Server {
	var s Server
	// Within a level, the first to name a setting is the most exact, and the others may spell its value otherwise.
	note := func(key, value string) { _ = s.Note(place, key, value) }
	note("model", level.get(t.model).String())
	info := level.get("server_info")
	if info.Get("model_path").Exists() {
		note("engine", "sglang")
		s.Told = told.SGLang([]byte(info.Raw))
	}
	for _, members := range []object{info.Map(), level} {
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if value := members[key]; settingOf[rows.Key(key)] != "" && !value.IsObject() && !value.IsArray() {
				note(key, cmp.Or(value.String(), "none"))
			}
		}
	}
	note("engine", t.engines[level.get(t.backend).String()])
	return s
}
