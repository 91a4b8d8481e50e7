description: A burst of five times the load, and the recovery from it
stages:
  - {name: ramp, rate: 0, ramp-to: 1/s, duration: 20s}
  - {name: before, rate: 1/s, duration: 30s}
  - {name: spike, rate: 5/s, duration: 10s}
  - {name: soak, rate: 1/s, duration: 1m}
prompt-tokens: 200~50
output-tokens: 100~30
slo:
  - ttft<2s@p95
  - errors<1%
