description: Nobody waits, so find the most tokens for the money
concurrency: [4, 16, 64]
requests: 128
prompt-tokens: 512~150
output-tokens: 128~40
timeout: 30m
cost-per-hour: 1 # set --cost-per-hour to your machine's price
slo: errors<1%
