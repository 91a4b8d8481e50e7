// Package probes designs the loads that a model of a server is fitted on, and runs them.
//
// The same budget must serve a laptop and an H100, so each probe is sized by the ones before.
//
// The probes, and what each shows:
//
//   - Short and long prompts, one at a time, show the cost of a step, the overhead, a prompt token and attention. They
//     go up to 65,536 tokens if the context and the time allow.
//   - Bursts of 2, 3, 4, 6, 8 and more requests show the cost of one more user, and the slots.
//   - Long contexts together show the cost of a token held, and the KV cache.
//   - A long prompt among running requests shows the token budget.
//   - The same prompt again shows the prefix cache. For a trace of sessions, many prompts are sent and then repeated
//     from the newest back, which shows how many tokens that cache keeps.
//   - Many more tiny requests than slots show the bound of the queue.
//   - Long replies that overfill the KV cache show the way of admitting. That needs its size to be known, and enough
//     time.
//   - Short requests once more show whether the server was slower at first. If so, the first probes are repeated.
//   - Poisson arrivals, mostly at 85% of the model's limit, show all of it together.
package probes
