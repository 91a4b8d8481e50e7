description: Questions over retrieved text, short and long
rate: 30/m
duration: 2m
prefix-tokens: 200
slo: errors<1%
classes:
  - name: lookup
    weight: 3
    prompt-tokens: 800..1600
    output-tokens: 100~30
    slo: [ttft<2s@p95, itl<50ms@p95]
  - name: summary
    weight: 1
    prompt-tokens: 2000..3000
    output-tokens: 300~80
    slo: e2e<20s@p95
