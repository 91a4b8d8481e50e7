package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Model is the name of the one model served.
const Model = "sim"

type object = map[string]any

// New returns the simulator's routes. They work until ctx ends.
func New(ctx context.Context, c Config) http.Handler {
	e := newSimulator(c)
	go e.run(ctx)
	mux := http.NewServeMux()
	for path, k := range kinds {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) { k.serve(e, w, r) })
	}
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"status": "ok"})
	})
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"object": "list", "data": []object{
			{"id": Model, "object": "model", "owned_by": "loadtest-sim", "max_model_len": c.Context},
		}})
	})
	mux.HandleFunc("GET /api/ps", e.listLoaded)
	mux.HandleFunc("POST /api/generate", e.unloadModel)
	if c.Timings {
		mux.HandleFunc("GET /metrics", e.metrics)
	}
	return mux
}

// Serve runs the simulator on a listener until ctx ends.
func Serve(ctx context.Context, l net.Listener, c Config) error {
	server := &http.Server{Handler: New(ctx, c), ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); ctx.Err() == nil {
		return err
	}
	return nil
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	reply(w, status, object{"error": object{"message": fmt.Sprintf(format, args...), "code": status}})
}

func (e *simulator) listLoaded(w http.ResponseWriter, _ *http.Request) {
	e.mu.Lock()
	e.expire()
	models := []object{}
	if e.loaded {
		models = append(models, object{"name": Model, "context_length": e.Context})
	}
	e.mu.Unlock()
	reply(w, http.StatusOK, object{"models": models})
}

// unloadModel is the one use of Ollama's /api/generate that is simulated.
func (e *simulator) unloadModel(w http.ResponseWriter, r *http.Request) {
	var body struct {
		KeepAlive *int `json:"keep_alive"`
	}
	if json.NewDecoder(r.Body).Decode(&body) != nil || body.KeepAlive == nil || *body.KeepAlive != 0 {
		refuse(w, http.StatusBadRequest,
			`this route only unloads the model, with "keep_alive": 0; generate with /api/chat`)
		return
	}
	e.mu.Lock()
	e.unload()
	e.mu.Unlock()
	reply(w, http.StatusOK, object{"model": Model, "done": true, "done_reason": "unload"})
}

func (e *simulator) metrics(w http.ResponseWriter, _ *http.Request) {
	e.mu.Lock()
	running, waiting, held, totals := e.engine.Streams(), e.engine.Waiting(), e.engine.HeldTokens(), e.totals
	preemptions := e.engine.Preemptions
	e.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for _, m := range []struct {
		name, kind string
		value      any
	}{
		{"num_requests_running", "gauge", running},
		{"num_requests_waiting", "gauge", waiting},
		{"kv_cache_usage_perc", "gauge", held / cmp.Or(float64(e.KVTokens), float64(e.Slots)*float64(e.Context))},
		{"prefix_cache_queries_total", "counter", totals.prompt},
		{"prefix_cache_hits_total", "counter", totals.cached},
		{"prompt_tokens_total", "counter", totals.prompt},
		{"generation_tokens_total", "counter", totals.output},
		{"num_preemptions_total", "counter", preemptions},
		{"request_success_total", "counter", totals.requests},
	} {
		_, _ = fmt.Fprintf(w, "# TYPE vllm:%[1]s %[2]s\nvllm:%[1]s{model_name=%[3]q} %[4]v\n",
			m.name, m.kind, Model, m.value)
	}
}
