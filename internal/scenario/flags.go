package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
)

// NewFlags starts a group of flags, whose name heads it in the help.
func NewFlags(name string) *pflag.FlagSet {
	f := pflag.NewFlagSet(name, pflag.ContinueOnError)
	f.SortFlags = false
	return f
}

// ServerFlags say where the server is. checkSim finds what is wrong with the value of --sim.
func (s *Scenario) ServerFlags(checkSim func(string) error) *pflag.FlagSet {
	f, t := NewFlags("Server"), &s.Target
	// Flags that may hold secrets stay plain strings, because a parse error here would quote them.
	f.StringVar(&t.URL, "url", "", "the server's `URL` (default: LOADTEST_URL, else Ollama's address)")
	f.BoolVar(&t.ExactURL, "exact-url", false, "send to the URL as it is, and add no route to it")
	f.Var(List(&s.URLs, someURL), "urls", "the `URLS` of several replicas, which take the arrivals in turn")
	f.Var(One(&s.SessionHeader, "", sessionHeader), "session-header",
		"send each conversation's id in the header of this `NAME`")
	f.Var(One(&s.Sim, "", func(spec string) (string, error) { return spec, checkSim(spec) }), "sim",
		"`PRESET`: test the built-in simulator: quick, m1-pro, or a file that loadtest fit saved; "+
			"add settings as in m1-pro,slots=4")
	f.Lookup("sim").NoOptDefVal = "quick"
	f.StringVar(&s.Model, "model", "", "the model's `NAME` (default: the server's only one)")
	f.Var(One(&s.API, "", parseAPI),
		"api", "`API`: "+nameAPIs(anyKind)+" (default: ollama on Ollama, else chat)")
	f.StringVar(&t.KeyEnv, "api-key-env", "",
		"`NAME`: the environment variable that holds the key (default LOADTEST_API_KEY)")
	f.StringVar(&t.KeyCommand, "api-key-command", "",
		"get the key from this `COMMAND`, with no shell, and again when it is refused")
	f.Var(One(&t.KeyTTL, "10m", Duration), "api-key-ttl", "run that command again after this `TIME`")
	f.Var(AWSService(&t.AWSService), "aws-sigv4",
		"sign requests with your AWS credentials, for this `SERVICE`: bedrock, sagemaker or execute-api")
	f.Var(Headers(&t.Headers), "header", "a `HEADER` to send, as \"Name: value\"; repeatable")
	f.Var(extraBody(&t.ExtraBody), "extra-body", "`JSON` to merge into each request, or @FILE")
	f.Var(One(&s.IgnoreEOS, "", optional(truth)), "ignore-eos", "`false`: force replies to their full length "+
		"(default: where the server is known to obey, without tools or a schema)")
	f.Lookup("ignore-eos").NoOptDefVal = "true"
	f.Var(One(&s.Timeout, "5m", Duration), "timeout", "the `TIME` allowed for each request")
	f.StringArrayVar(&s.MetricsURLs, "metrics-url", nil,
		"the `URL` of the server's metrics or of a DCGM exporter, or off; "+
			"repeatable (default: where its kind keeps them)")
	f.StringVar(&t.CACert, "ca-cert", "", "trust the certificates in this PEM `FILE`")
	f.BoolVar(&t.Insecure, "insecure", false, "do not check the server's certificate")
	f.StringVar(&t.HTTP, "http", "", "force an HTTP `VERSION`: 1.1 or 2")
	return f
}

// LoadFlags say how much load to send, and for how long.
func (s *Scenario) LoadFlags() *pflag.FlagSet {
	f := NewFlags("Load")
	f.VarP(List(&s.Concurrency, Whole(1, 8)), "concurrency", "c",
		"`N` users, each sending again when its reply ends; a list tries each; "+
			"with --rate, the most in flight (default 1,2,4,8)")
	f.Var(List(&s.Rates, Rate), "rate",
		"`RATE`: start requests at this rate, such as 2/s or 120/m, however slow the server is; a list tries each")
	f.VarP(One(&s.Limit.Requests, "", Whole(1, 100)), "requests", "n", "stop each load after `N` requests")
	f.VarP(One(&s.Limit.Duration, "", Duration), "duration", "d",
		"`TIME`: stop each load after this long (default: at least --min-time and 100 requests, at most 5m)")
	f.BoolVar(&s.Settle, "settle", false,
		"stop each level once every SLO is conclusive; exit 4 if its limit comes first")
	f.Var(One(&s.MaxRate, "", Rate), "max-rate", "keep the users of --concurrency under this `RATE`")
	f.Var(One(&s.Stagger, "", DurationOrZero), "stagger", "start the users over this `TIME` (default: 1ms apart)")
	f.VarPF(One(&s.ServerProfile, "", Duration), "server-profile", "",
		"run vLLM's or SGLang's own profiler for this `TIME` of the last level (default 3s)").NoOptDefVal = "3s"
	return f
}

// TraceFlags replay a trace.
func (s *Scenario) TraceFlags() *pflag.FlagSet {
	f, t := NewFlags("Replay"), &s.Trace
	f.StringVar(&t.Path, "trace", "",
		"replay a `FILE` or folder: a recording, a gateway's log, spans, a public trace or a saved requests.jsonl")
	f.Var(List(&s.Scales, between(LeastScale, MostScale, "3")), "scale",
		"play `X` times as many of its sessions; a list tries each")
	f.Var(List(&s.Sessions, Whole(1, 50)), "sessions", "keep `N` of its sessions alive at any time; a list tries each")
	f.Var(One(&t.Speed, "1", Positive("2")), "speed", "make its pauses and arrivals `X` times as fast")
	f.Var(One(&t.MaxPause, "", Duration), "max-pause", "cut longer pauses to this `TIME`")
	f.Var(One(&t.Shrink, "", between(1, MostScale, "20")), "shrink",
		"divide all its lengths by `X`, for a small server")
	f.Var(&value{"value", "", s.setWindow}, "window", "replay only a `SPAN` of it, such as 10m..20m")
	f.Var(One(&t.TooLong, workload.Clip, Choice(workload.Clip, workload.Skip, workload.Send)), "too-long",
		"`ACTION`: what to do with rows that are longer than the context: clip, skip or send")
	f.Var(One(&s.Context, "", Whole(32, 4096)), "context", "the context in `TOKENS`, if the server does not tell it")
	return f
}

// The limits of --scale.
const (
	LeastScale = 0.001
	MostScale  = 10_000
)

func between(least, most float64, example string) func(string) (float64, error) {
	return func(text string) (float64, error) {
		x, err := Positive(example)(text)
		if err == nil && (x < least || x > most) {
			err = fmt.Errorf("%q is not a number from %v to %v; try %s", text, least, most, example)
		}
		return x, err
	}
}

func (s *Scenario) setWindow(text string) error {
	from, to, isSpan := strings.Cut(text, "..")
	var fromErr, toErr error
	s.Trace.From, fromErr = DurationOrZero(cmp.Or(from, "0"))
	s.Trace.To, toErr = DurationOrZero(cmp.Or(to, "0"))
	if !isSpan || fromErr != nil || toErr != nil || to != "" && s.Trace.To <= s.Trace.From {
		//nolint:staticcheck // the dots are syntax
		return fmt.Errorf("%q is not a span of time; try 10m..20m, ..5m or 1h..", text)
	}
	return nil
}

// PacingFlags hold for every level, whoever chooses its load.
func (s *Scenario) PacingFlags() *pflag.FlagSet {
	f := NewFlags("Measuring")
	f.Var(One(&s.Arrivals, "poisson", ParseArrivals), "arrivals",
		"`PATTERN`: how requests arrive at a rate: poisson, even or gamma:CV")
	f.Var(One(&s.WarmUp, "", optional(countOrDuration)), "warmup",
		"`N`: warm up with this many requests, or for a time such as 10s; 0 for none (default: 3 brief requests)")
	f.BoolVar(&s.Check, "check", false,
		"make one request in 20 a question with a known answer, to find wrong and crossed replies")
	f.Var(One(&s.Grace, "", optional(DurationOrZero)), "grace",
		"the `TIME` to wait for stragglers (default: the timeout)")
	f.Var(One(&s.MinTime, "30s", optional(DurationOrZero)), "min-time",
		"the least `TIME` that a pass must rest on, unless you set a shorter limit")
	f.Var(One(&s.MaxInFlight, "20000", Whole(1, 20000)), "max-in-flight", "give up at `N` requests in flight")
	f.Var(One(&s.MaxOutage, "", Duration), "max-outage",
		"give up once every request has failed for this `TIME` (default: a tenth of the level, and at least 5s)")
	f.Var(One(&s.Seed, "1", seed), "seed", "`N`: the seed of random arrivals and lengths")
	f.Var(One(&s.Repeat, "", Whole(1, 5)), "repeat", "make `N` runs, to see how much they differ")
	return f
}

// Flags describe a class of requests.
func (c *Class) Flags() *pflag.FlagSet {
	f := NewFlags("Requests")
	f.Var(One(&c.Prompt, "128", optional(workload.ParseLength)), "prompt-tokens",
		"`LENGTH`: the tokens in a prompt: 128, 64..512, 512~100 or lognormal:512~400")
	f.Var(One(&c.Output, "128", optional(workload.ParseLength)), "output-tokens", "`LENGTH`: the tokens in a reply")
	f.Var(One(&c.PrefixTokens, "", Whole(0, 1000)), "prefix-tokens", "add a shared system prompt of `N` tokens")
	f.Var(One(&c.Prefixes, "1", Whole(1, 4)), "prefixes", "draw that prompt from a pool of `N`")
	f.Var(One(&c.Turns, "1", optional(turns)), "turns", "hold conversations of `N` turns; a range works too")
	f.Var(One(&c.Think, "", optional(DurationOrZero)), "think-time", "pause for this `TIME` between turns")
	f.StringVar(&c.Dataset, "dataset", c.Dataset, "take prompts from a `FILE`: text, CSV, JSON, Parquet or xlsx")
	f.StringVar(&c.Column, "column", c.Column, "the `NAME` of the file's field that holds the prompt")
	c.addFileFlags(f)
	f.Var(One(&c.Unique, workload.Repeats, Choice(workload.Repeats, workload.Always, workload.Never)),
		"unique", "`WHEN`: when to mark a file's prompts so that they miss the prefix cache: repeats, always or never")
	c.addKindFlags(f)
	f.Var(List(&c.SLOs, results.ParseSLO), "slo",
		"`SLO`: a limit to meet, such as \"ttft<200ms@p95\", \"tps>30\" or \"errors<1%\"; repeatable")
	return f
}

// mostTurns bounds the memory of one conversation, which is built whole.
const mostTurns = 1000

func turns(text string) (workload.Length, error) {
	l, err := workload.ParseLength(text)
	if err != nil || l.Mean() > mostTurns {
		return l, fmt.Errorf("%q is not a number of turns from 1 to %d; try 4 or 2..8", text, mostTurns)
	}
	return l, nil
}

// SaveFlags name the run and say where it goes.
func (s *Scenario) SaveFlags() *pflag.FlagSet {
	f := NewFlags("Saving")
	f.Var(One(&s.Label, s.Label, Label), "label", "`NAME`: a name for the run")
	f.Var(&value{"list", "", s.addNote}, "note", "record a `KEY=VALUE`, such as gpu=H100; repeatable")
	f.Var(One(&s.CostPerHour, "", Positive("2.50")), "cost-per-hour",
		"the server's `PRICE`, to report the cost of a million tokens")
	f.Var(One(&s.Chain, "", Whole(1, 20)), "chain", "report the chance that one of `N` calls in a row is slow")
	f.StringVar(&s.Out, "out", "", "save in this `DIR` (default results/LABEL-TIME)")
	f.BoolVar(&s.NoSave, "no-save", false, "save nothing")
	f.BoolVar(&s.SaveText, "save-text", false, "save prompts and replies too")
	return f
}

// Label parses a name.
func Label(text string) (string, error) {
	if human.Line(text) == "" {
		return "", fmt.Errorf("%q is empty; try baseline", text)
	}
	return human.Line(text), nil
}

func (s *Scenario) addNote(text string) error {
	key, value, ok := strings.Cut(text, "=")
	key = strings.TrimSpace(key)
	if !ok || key == "" {
		return fmt.Errorf("%q is not KEY=VALUE; try gpu=H100", text)
	}
	if _, taken := s.Notes[key]; taken {
		return errors.New("a key is given twice, and has one value; leave out one, or join them")
	}
	s.Notes[key] = value
	return nil
}

// Headers makes a flag that takes each name once. Its error quotes nothing, since any part may be a secret.
func Headers(to *[]string) pflag.Value {
	name := func(header string) string {
		header, _, _ = strings.Cut(strings.ReplaceAll(header, "=", ":"), ":")
		return strings.ToLower(strings.TrimSpace(header))
	}
	return &value{"list", "", func(text string) error {
		if slices.ContainsFunc(*to, func(other string) bool { return name(other) == name(text) }) {
			return errors.New("a name is given twice, and only one would be sent; " +
				"leave out one, or join them with a comma")
		}
		*to = append(*to, text)
		return nil
	}}
}
