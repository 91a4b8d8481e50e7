// Package diagnose says what a level's figures mean, and when they should not be trusted.
//
// It works from a level's figures and the tally's evidence, and changes no figure. Its thresholds
// are set so that a mild effect is left unnamed: no cause is better than a wrong one.
//
// The causes client, stalls, errors and cache_eviction are tried in that order. Of the others, the one that adds most
// time to a request is named, and waiting counts double. No order of service is assumed. If any level drifts, nothing
// is said that rests on comparing levels, such as batching or the knee. Without a stream, waiting cannot be told from
// working, so only the server's metrics and the backlog are used.
//
// Eviction is named if the server missed 2% of all prompt tokens that an endless cache would have had, and so read a
// fifth more than it had to, or half more if it also has a queue. It is not named for a server that shows no prefix
// cache at all. Replies are uneven if one group is 1.4 times slower. If the two speeds were never seen at once, they
// must also alternate too often to be one server's slow spells.
//
// Drift is the change from a level's first quarter to its last, set against the steps between its twelve batches. A
// level with fewer requests than that shows only a drift that is close to a straight line. An open loop has none if the
// client paused for half a batch.
//
// # The studies
//
// A grid of 240 simulated set-ups plants one strong cause in each: none, queueing, batching, prefill, cold start or
// errors. The number of slots was right in all 40 that queued. In 60 runs of a steady batching server, none was said to
// drift or to be uneven. The end-to-end tests check queueing and batching on llama-server, and preemption on vLLM.
//
// Each server below was drawn 20 times with other settings, and was run both for 40 s and with --settle. A wrong
// conclusive verdict and a wrong cause may each come in 5% of all runs.
//
//	Server                              Conclusive  Wrongly  Cause right  Unknown  Cause wrong
//	newest first, overloaded            1           1        40           0        0
//	shortest first, overloaded          1           1        40           0        0
//	newest first, under its capacity    37          0        39           0        1
//	some requests hang                  40          0        40           0        0
//	pauses every 8 to 25 s              16          0        22           18       0
//	a quota that refuses                40          0        40           0        0
//	a token bucket that holds requests  36          0        40           0        0
//	slows with time                     31          0                     39       1
//	one slow replica                    40          0        40           0        0
//	preempts, with or without metrics   27          0        26           14       0
//	an autoscaler adds slots            1           0        6            34       0
//
// An overload of a few percent can pass for a stable queue, since its backlog is no larger than chance would make it.
package diagnose
