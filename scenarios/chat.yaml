description: People chatting, with a shared system prompt
rate: 20/m # conversations, not turns
duration: 2m
turns: 2..5
think-time: 5s
prefix-tokens: 300
prompt-tokens: 80~25
output-tokens: 200~80
slo:
  - ttft<1s@p95
  - itl<50ms@p95
  - errors<1%
