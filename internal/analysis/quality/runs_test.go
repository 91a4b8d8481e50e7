package quality_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/workload"
)

const (
	engine = "slots=16,step=10ms,per-sequence=0,prefill=0,timings=false"
	brief  = " --prompt-tokens 32 --output-tokens 8 -q"
)

// underLoad answers soundly, unless more than two are running.
func underLoad(sound, bad func(*mock.Generation)) *mock.Provider {
	var running atomic.Int64
	return &mock.Provider{Generate: func(g *mock.Generation) {
		running.Add(1)
		defer running.Add(-1)
		if g.Silent(1); running.Load() > 2 {
			bad(g)
		} else {
			sound(g)
		}
	}}
}

func saying(text string) func(*mock.Generation) {
	return func(g *mock.Generation) { g.Each(1, mock.Text(text)) }
}

func promptOf(g *mock.Generation) string {
	messages := g.Messages()
	return fmt.Sprint(messages[len(messages)-1]["content"])
}

func echo(g *mock.Generation) { saying(promptOf(g))(g) }

func TestRepliesThatGoBadUnderLoadFailTheRun(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(engine + ",garble-rate=1,damage-above=2")
		run := r.JSON(1, "-c 1,8 -n 32 --out run"+brief)
		assert.Equal(r, "100% of replies were garbled with 8 users, and none with 1", run.Answer.Headline.Text)
		light, heavy := run.Levels[0], run.Levels[1]
		assert.Equal(r, []string{results.Same, results.Worse}, []string{light.Quality.Verdict, heavy.Quality.Verdict})
		q := heavy.Quality
		assert.Equal(r, []int{32, 32, 32, 0}, []int{q.Checked, q.Garbled, q.Baseline.Checked, q.Baseline.Garbled})
		assert.Equal(r, results.CauseBadReplies, heavy.Diagnosis.Cause)
		assert.Equal(r, q, r.JSON(1, "report run --slo ttft<1s").Levels[1].Quality, "the records say the same")
		assert.NotContains(r, r.Everything(rig.Result{}), "\ufffd!")
		assert.Contains(r, r.Read("run/report.html"), "Bad replies against offered load")
		assert.Contains(r, r.Read("run/report.html"), "Bad replies over time")

		for _, more := range []string{"", " --no-stream", " --api anthropic"} {
			assert.Equal(r, "100% of replies were garbled with 8 users, and none in the warm-up",
				r.JSON(1, "-c 8 -n 32 --no-save"+brief+more).Answer.Headline.Text, more)
		}
		l := r.Level(0, "-c 8 -n 32 --warmup 0 --no-save"+brief)
		assert.Equal(r, results.Unclear, l.Quality.Verdict, "without a baseline")
		assert.True(r, l.Warned(results.WarningGarbled))

		r.Simulate(engine + ",garble-rate=1")
		run = r.JSON(0, "-c 1,2 -n 8 --no-save"+brief)
		assert.Contains(r, rig.Said(run.Answer, "Replies"), "had broken characters")
	})
}

func TestWhatTheModelDoesByItselfIsNotBlamedOnTheLoad(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(engine + ",loop-rate=0.4")
		l := r.JSON(0, "-c 1,8 -n 60"+brief).Levels[1]
		assert.InDelta(r, 24, l.Quality.Garbled, 10)

		// Only a reply that is longer than the warm-up's gets as far as its loop.
		r.Serve(&mock.Provider{Generate: func(g *mock.Generation) {
			for _, letter := range "abcdefghijklmnop"[:min(g.Limit, 16)] {
				saying(" " + string(letter))(g)
			}
			g.Each(max(0, g.Limit-16), mock.Text(" and then"))
		}})
		l = r.Level(0, "-c 8 -n 32 --output-tokens 32 -q")
		assert.Equal(r, 32, l.Quality.Garbled)
		assert.True(r, l.Warned(results.WarningGarbled), "nothing shows yet that it loops without the load")
		assert.False(r, r.JSON(0, "-c 1,8 -n 32 --output-tokens 32 -q").Levels[1].Warned(results.WarningGarbled))

		r.Serve(&mock.Provider{Generate: saying("No.")})
		assert.Equal(r, results.Same, r.JSON(0, "-c 1,8 -n 40 -q").Levels[1].Quality.Verdict, "it is always brief")
	})
}

func TestAFloodOfOneCharacterIsFoundAfterAnyPrompt(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(underLoad(echo, saying(strings.Repeat("!", 32))))
		assert.Contains(r, r.JSON(1, "-c 8 -n 32 --prompt-tokens 2000 -q").Answer.Headline.Text, "in the warm-up")

		r.Write("s.yaml", "stages: [{name: spike, rate: 900/s, duration: 100ms}]")
		assert.Empty(r, rig.Said(r.JSON(1, "run s.yaml -q").Answer, "Met"))
	})
}

func TestDamageThatLastsIsNoBaseline(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		for line, place := range map[string]string{"-c 8,1": "in the warm-up", "-c 1,8,2 --check": "with 1"} {
			var damaged atomic.Bool
			answer := func(g *mock.Generation) {
				if damaged.Load() {
					saying("\ufffd!\ufffd!")(g)
				} else {
					echo(g)
				}
			}
			r.Serve(underLoad(answer, func(g *mock.Generation) {
				damaged.Store(true)
				answer(g)
			}))
			assert.Contains(r, r.JSON(1, line+" -n 24"+brief).Answer.Headline.Text, "and none "+place)
		}
	})
}

func TestEachKindOfDamageIsFound(t *testing.T) {
	calling := func(name, arguments string) func(*mock.Generation) {
		return func(g *mock.Generation) {
			g.Reason = "tool_calls"
			function := mock.Object{"name": name, "arguments": arguments}
			g.Each(1, mock.Object{"tool_calls": []mock.Object{{"function": function}}})
		}
	}
	search := calling("search", `{"q":"x"}`)
	for name, c := range map[string]struct {
		sound, bad func(*mock.Generation)
		flags, why string
	}{
		"no text":        {echo, func(g *mock.Generation) { g.Silent(7) }, "", "had tokens but no text"},
		"an early end":   {echo, func(*mock.Generation) {}, "", "ended almost at once"},
		"a whole script": {echo, saying("совсем другой текст"), "", "were wholly in another script"},
		"repetition": {echo, func(g *mock.Generation) {
			g.Say(2)
			g.Reason = "repetition"
		}, "--slo errors<99.9%", "looped"},
		"another tool":    {search, calling("find", `{"q":"x"}`), "--tools tools.json", "made a bad tool call"},
		"wrong arguments": {search, calling("search", `{"q":1}`), "--tools tools.json", "made a bad tool call"},
		"a row's tool":    {search, calling("search", `{"q":`), "--dataset rows.jsonl", "made a bad tool call"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Virtual(t, func(r *rig.Rig) {
				r.Write("tools.json", mock.SearchTool)
				r.Write("rows.jsonl", `{"prompt":"Find x","tools":`+mock.SearchTool+"}\n")
				r.Serve(underLoad(c.sound, c.bad))
				run := r.JSON(1, "-c 1,8 -n 18 --output-tokens 8 --no-save -q "+c.flags)
				assert.Zero(r, run.Levels[0].Quality.Bad)
				assert.Contains(r, rig.Said(run.Answer, "Why"), c.why)
				assert.Equal(r, name == "repetition", run.Levels[1].Failures("repetition") > 0)
			})
		})
	}
}

// splitting sends raw pieces of JSON strings, which may end within a character.
func splitting(pieces ...string) func(*mock.Generation) {
	return func(g *mock.Generation) {
		for _, piece := range pieces {
			g.Silent(1)
			_, _ = fmt.Fprintf(g.W, "data: {\"choices\":[{\"delta\":{\"content\":\"%s\"}}]}\n\n", piece)
		}
	}
}

func TestACharacterThatIsSplitBetweenChunksIsWhole(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		split := splitting("你\xe5", "\xa5", "\xbd\\n\xe5\xa5", "\xbd", `\ud83d`, `\ude00`, "。")
		r.Serve(&mock.Provider{Generate: split})
		q := r.Level(0, "-c 2 -n 4"+brief).Quality
		assert.Equal(r, []int{4, 0}, []int{q.Checked, q.Garbled})
	})
}

func TestTheServersOwnCountOfCorruptedRequestsFailsTheRun(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		p := underLoad(echo, echo)
		p.Owner, p.Pages = "vllm", map[string]func() (int, string){"/metrics": func() (int, string) {
			const page = "vllm:num_requests_running 1\nvllm:corrupted_requests_total %d\n"
			return http.StatusOK, fmt.Sprintf(page, 7+p.Count()/20)
		}}
		r.Serve(p)
		run := r.JSON(1, "-c 1 -n 20 --ignore-eos=false"+brief)
		assert.Equal(r, "the server itself counted 1 corrupted request with 1 user", run.Answer.Headline.Text)
	})
}

func TestALongLevelIsSampled(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		l := r.Level(0, "-c 4 -n 1300 --no-save --prompt-tokens 8 --output-tokens 2 -q")
		assert.InDelta(r, 1000+100*l.Duration, l.Quality.Checked, 15)
	})
}

func TestQuestionsAreLikeTheLoadButFreeToStop(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		tap := r.Tap(r.Simulator(engine))
		run := r.JSON(0, "--slo wrong<1% -c 8 -n 60 --prefix-tokens 64 --prompt-tokens 48 --output-tokens 8 -q")
		q := run.Levels[0].Quality
		assert.Equal(r, results.Answers{Asked: 20}, run.Method.Questions.CodeWords)
		assert.Equal(r, results.Answers{Asked: 3}, q.CodeWords)
		assert.Equal(r, results.Same, q.Verdict)
		assert.Equal(r, 3, run.Levels[0].SLOs[0].Judged)
		assert.InDelta(r, 112, *run.Levels[0].Lengths.Prompt.Min, 1)
		assert.Equal(r, 112, *run.Levels[0].Lengths.Prompt.Max)

		prefixes, codes := map[string]bool{}, map[string]bool{}
		for _, sent := range tap.Last(60) {
			var body struct{ Messages []struct{ Content string } }
			require.NoError(r, json.Unmarshal([]byte(sent.Body), &body))
			prefixes[body.Messages[0].Content], codes[codeWord.FindString(sent.Body)] = true, true
			assert.NotEqual(r, strings.Contains(sent.Body, "code word?"), strings.Contains(sent.Body, "ignore_eos"))
		}
		assert.Equal(r, []int{1, 60}, []int{len(prefixes), len(codes)})
	})
}

var codeWord = regexp.MustCompile(`[A-Z]{4}\d{6}`)

func TestQuestionsSuitEveryKindOfRequest(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("tools.json", mock.SearchTool)
		r.Write("schema.json", mock.CitySchema)
		r.Write("rows.txt", "Name a river\nName a town\n")
		r.Write("trace.jsonl", times(`{"timestamp":0,"input_length":64,"output_length":4,"hash_ids":[1]}`+"\n", 20))
		r.Simulate(engine + ",reasoning=2")
		for _, flags := range []string{
			"--tools tools.json --tool-choice required --turns 2", "--json-schema schema.json", "--no-stream",
			"--api completions", "--dataset rows.txt", "--trace trace.jsonl --time-unit ms",
		} {
			q := r.Level(0, "--check -c 4 -n 20 --output-tokens 8 --no-save -q "+flags).Quality
			assert.Equal(r, results.Answers{Asked: 1}, q.CodeWords, flags)
			assert.Zero(r, q.Bad, flags)
		}
		assert.Contains(r, r.Run("--check --api embeddings").Stderr, "generates no text")
		assert.Nil(r, r.Level(0, "--api embeddings -c 2 -n 4 --out e").Quality)
		assert.Contains(r, r.Run("report e --slo wrong<1%").Stderr, "run again with --check")
	})
}

func TestWrongAnswersUnderLoadFailTheRun(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(underLoad(echo, saying("I do not know.")))
		run := r.JSON(1, "--check -c 8 -n 80"+brief)
		assert.Equal(r, "100% of questions got the wrong answer with 8 users, and none on the idle server",
			run.Answer.Headline.Text)
	})
}

func TestQuestionsAreGreedyWhereTheServerAllowsIt(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		rig.Fileless(t, func(r *rig.Rig) {
			greedy := 0
			r.Serve(&mock.Provider{Generate: echo, Refuse: func(g *mock.Generation) (int, string) {
				if g.Body["temperature"] != 0.0 {
					return 0, ""
				}
				if greedy++; refuses {
					return http.StatusBadRequest, "Unsupported value: 'temperature'"
				}
				return 0, ""
			}})
			run := r.JSON(0, "--check -c 1 -n 20"+brief)
			assert.Equal(r, results.Answers{Asked: 20}, run.Method.Questions.CodeWords)
			assert.Equal(r, 20, run.Levels[0].Requests.OK)
			assert.Equal(r, refuses, greedy < 21)
		})
	}
}

func TestAModelThatCannotRepeatAWordIsNotJudgedByIt(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Generate: saying("I do not know.")})
		l := r.Level(0, "--check -c 8 -n 40"+brief)
		assert.True(r, l.Warned(results.WarningCannotRepeat))
		assert.Zero(r, l.Quality.Wrong)
		run := r.JSON(3, "--slo wrong<1% -c 8 -n 20"+brief)
		assert.Contains(r, rig.Said(run.Answer, "Why"), "repeated no code word")

		r.Serve(&mock.Provider{Generate: func(g *mock.Generation) { g.Each(1, mock.Object{"reasoning": "Hm."}) }})
		assert.Contains(r, r.Run("--check -c 2 -n 20"+brief).Stderr, "got no whole answer")
	})
}

func TestOneCrossedReplyFailsTheRun(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		p := new(mock.Provider)
		p.Generate = func(g *mock.Generation) {
			if p.Count() == 40 {
				saying("</pre><script>alert(1)</script>" + strings.ToLower(promptOf(p.Log[38])))(g)
			} else {
				echo(g)
			}
		}
		r.Serve(p)
		run := r.JSON(1, "--check -c 1 -n 20 --save-text --out run"+brief)
		assert.Equal(r, "one reply held another request's code word with 1 user", run.Answer.Headline.Text)
		assert.Equal(r, 1, run.Levels[0].Quality.Crossed)
		assert.Contains(r, r.Read("run/report.html"), "&lt;/pre&gt;&lt;script&gt;alert(1)")
		assert.NotContains(r, r.Read("run/report.html"), "<script>alert")
	})
}

func TestAFewBadRepliesAreRecheckedOnTheIdleServer(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(engine + ",garble-rate=0.2,damage-above=2")
		l := r.Level(0, "-c 8 -n 60"+brief)
		assert.Nil(r, l.Recheck, "only --check may add load")
		l = r.Level(1, "--check -c 8 -n 60"+brief)
		assert.Equal(r, results.FromIdle, l.Quality.Baseline.From)
		assert.Zero(r, l.Recheck.Garbled)
		assert.Less(r, l.Recheck.Checked, workload.MostKept, "it stops once it can tell")
		assert.Equal(r, 60, l.Requests.Sent)
	})
}

func TestADataSetsOwnAnswersAreChecked(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		var rows strings.Builder
		for i := range 60 {
			fmt.Fprintf(&rows, `{"question":"Say %d","gold":[%[1]d,"none"]}`+"\n", i)
		}
		r.Write("rows.jsonl", rows.String())
		const line = "--dataset rows.jsonl --map expect=gold -c 1,8 -n 30 --no-save -q"

		r.Serve(underLoad(echo, saying("No idea")))
		run := r.JSON(1, line)
		assert.Equal(r, results.Answers{Asked: 30}, run.Levels[0].Quality.Expected)
		assert.Contains(r, run.Answer.Headline.Text,
			"lacked the expected answer with 8 users, and none on the idle server")

		// The second level's rows are too hard, with or without load.
		hard := regexp.MustCompile(`[3-5]\d`)
		onlyEasy := func(g *mock.Generation) { saying(hard.ReplaceAllString(promptOf(g), "?"))(g) }
		r.Serve(underLoad(onlyEasy, onlyEasy))
		run = r.JSON(0, line)
		assert.Equal(r, []int{0, 30}, []int{run.Levels[0].Quality.Wrong, run.Levels[1].Quality.Wrong})
	})
}

func TestFastAndWrongIsNotFast(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach(engine, strings.Replace(engine, "10ms", "8ms", 1)+",garble-rate=0.5")
		const load = " -c 4 -n 32" + brief
		s := rig.Decode[results.Sweep](r, 0, "sweep --out s"+load+rig.VaryURL(urls))
		assert.Equal(r, []int{1, 0}, rig.Ranks(s))
		assert.Contains(r, s.Variants[1].Reason, "of replies were garbled with 4 users, and none on url=")

		sound, garbled := s.Variants[0].Run, s.Variants[1].Run
		c := rig.Decode[results.Comparison](r, 1, "compare", sound, garbled)
		assert.Equal(r, results.Worse, rig.Verdicts(c)["quality"])
		assert.Equal(r, results.Better, rig.Verdicts(c)["itl_ms.p50"])
		assert.Equal(r, results.Better, rig.Verdicts(rig.Decode[results.Comparison](r, 0,
			"compare --metric quality", garbled, sound))["quality"])
		c = rig.Decode[results.Comparison](r, 0, "compare --metric itl", sound, garbled)
		assert.Contains(r, rig.Said(c.Answer, "Not gated"), "garbled")
		assert.Equal(r, 1, r.Run("compare --url "+urls[0]+" --vs "+urls[1]+load).Code)
	})
}

func TestCapacityStaysBelowTheLoadAtWhichRepliesGoBad(t *testing.T) {
	rig.SkipIfShort(t)
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		const slow = "slots=16,step=50ms,per-sequence=0,damage-above=5,"
		const search = "capacity --by concurrency --slo ttft<1s"
		r.Simulate(slow + "garble-rate=0.3")
		run := r.JSON(0, search+" --min-time 5s --prompt-tokens 32 --output-tokens 8 -q")
		assert.Equal(r, 5, *run.Capacity.Concurrency)
		assert.Equal(r, results.TrialBadReplies, run.Capacity.Binding)

		r.Simulate(slow + "cross-rate=0.5")
		run = r.JSON(1, search+" --check --min-time 5s --prompt-tokens 32 --output-tokens 2 -q")
		assert.Contains(r, run.Answer.Headline.Text, "held another request's code word")
	})
}
