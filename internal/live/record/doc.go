// Package record is the proxy that writes down an application's calls, without their text.
//
// What forwards only copies bytes. They are read beside that, and given up before they would slow a call.
//
// A call over 64 MB, or beyond 256 MB for all the calls under way, is forwarded and counted as left out. A stream that
// was cancelled counts as far as it got. If the server is down, the proxy answers 502. A kill loses at most a second of
// lines, and a last line that was cut short is passed over when the recording is read.
//
// # Accuracy
//
// The end-to-end tests record agents with three parallel sub-agents, written with OpenAI's client, and hold the replay
// against vLLM's counts of the original. Each row is one run. Those with tools use agent.py --tools.
//
//	vLLM                   Usage in streams  Prompt tokens  Output tokens  Cached: original, replay
//	timed worker           with              0.0%           0.0%           65.5%, 65.7%
//	timed worker           without           0.0%           0.0%           65.0%, 65.5%
//	real weights           with              0.0%           0.0%           59.8%, 59.8%
//	real weights           without           0.0%           0.0%           60.6%, 60.6%
//	real weights, tools    with              within 0.3%    0.0%           58.1%, 60.3%
//	real weights, tools    without           within 0.3%    −8.6%          58.6%, 61.4%
//
// Without usage, tokens that the server never streams cannot be counted. With --no-tokenize too, the timed worker's
// prompts were 9% short.
package record
