description: Queueing against batching; run it with 1 slot, then with 4
# On Ollama, set OLLAMA_NUM_PARALLEL. On llama-server, --parallel.
# Or simulate: --sim=m1-pro, then --sim=m1-pro,slots=4.
concurrency: [1, 4, 8]
requests: 24
prompt-tokens: 80
output-tokens: 128
