package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/results"
)

// Shard is one of several processes that share a load.
type Shard struct{ Index, Count int }

// ShardFlags split the load over machines. getenv serves --shard auto.
func (s *Scenario) ShardFlags(getenv func(string) string) *pflag.FlagSet {
	f := NewFlags("Many machines")
	f.Var(One(&s.Shard, "", optional(func(text string) (Shard, error) {
		if strings.EqualFold(text, "auto") {
			return findShard(getenv)
		}
		return parseShard(text)
	})), "shard", "send share `I/N` of the load, counting from 0; auto asks Kubernetes or Slurm")
	f.Var(One(&s.StartAt, "", instant), "start-at", "start measuring at this `TIME`, such as 2027-01-31T14:00:00Z")
	return f
}

func parseShard(text string) (Shard, error) {
	index, count, _ := strings.Cut(text, "/")
	i, indexErr := strconv.Atoi(index)
	n, countErr := strconv.Atoi(count)
	if indexErr != nil || countErr != nil || i < 0 || i >= n || n > results.MostShards {
		return Shard{}, fmt.Errorf("%q is not I/N, with I from 0 to N-1 and N at most %d; try 0/3 or auto",
			text, results.MostShards)
	}
	return Shard{i, n}, nil
}

func findShard(getenv func(string) string) (Shard, error) {
	from := func(variables, index, count string) (Shard, error) {
		shard, err := parseShard(index + "/" + count)
		if err != nil {
			err = fmt.Errorf("%s give %q, which is not a shard; correct them, or use --shard 0/3",
				variables, index+"/"+count)
		}
		return shard, err
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return n
	}
	switch index, count := getenv("JOB_COMPLETION_INDEX"), getenv("LOADTEST_SHARDS"); {
	case index != "" && count == "":
		return Shard{}, errors.New("a pod is told its index but not how many there are; " +
			"set LOADTEST_SHARDS to the Job's completions")
	case index != "":
		return from("JOB_COMPLETION_INDEX and LOADTEST_SHARDS", index, count)
	// Every member of an array of single tasks is task 0 of 1, and would send the whole load.
	case getenv("SLURM_ARRAY_TASK_ID") != "" && number("SLURM_NTASKS") <= 1:
		place := (number("SLURM_ARRAY_TASK_ID") - number("SLURM_ARRAY_TASK_MIN")) /
			cmp.Or(number("SLURM_ARRAY_TASK_STEP"), 1)
		return from("the SLURM_ARRAY_TASK variables", strconv.Itoa(place), getenv("SLURM_ARRAY_TASK_COUNT"))
	case getenv("SLURM_PROCID") != "":
		return from("SLURM_PROCID and SLURM_NTASKS", getenv("SLURM_PROCID"), getenv("SLURM_NTASKS"))
	}
	return Shard{}, errors.New("auto needs JOB_COMPLETION_INDEX from an Indexed Job, or SLURM_PROCID from srun; " +
		"elsewhere, try --shard 0/3")
}

func instant(text string) (time.Time, error) {
	// RFC 3339 also allows lower case, and the space that date --rfc-3339 prints.
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return t, fmt.Errorf("%q is not an RFC 3339 time with its zone; try %s",
			text, time.Now().Add(time.Minute).UTC().Format(time.RFC3339))
	}
	return t.UTC(), nil
}

// Share is this process's shard, which is the only one unless --shard was given.
func (s *Scenario) Share() Shard { return *cmp.Or(s.Shard, &Shard{Count: 1}) }

// Of is the shard's part of a total that is dealt out in turn.
func (s Shard) Of(total int) int { return (total - s.Index + s.Count - 1) / s.Count }

func (s *Scenario) shardRules() []rule {
	late := time.Since(s.StartAt)
	over := cmp.Or(s.Limit.Duration, time.Hour)
	rules := []rule{{!s.StartAt.IsZero() && late >= over,
		fmt.Sprintf("--start-at %s was %v ago, too late to join; "+
			"give a time that is still to come, and check this machine's clock",
			s.StartAt.Format(time.RFC3339), late.Round(time.Second))}}
	if s.Shard == nil {
		return append(rules,
			rule{s.Searching && !s.StartAt.IsZero(), "a capacity search keeps its own time; leave out --start-at"})
	}
	n := s.Shard.Count
	return append([]rule{
		{s.Searching, "a capacity search cannot use --shard, since each step follows from the last; " +
			"shard one run for each --rate"},
		{s.Settle, "--settle cannot use --shard, since each shard would stop at its own time; give a --duration"},
		{len(s.Loads()) > 1,
			"a sweep cannot use --shard, since its levels have no set start; give one --rate or --concurrency"},
		{s.StartAt.IsZero(), "--shard needs the time at which all shards begin; add --start-at " +
			time.Now().Add(time.Minute).UTC().Format(time.RFC3339)},
		{len(s.Concurrency) > 0 && s.Concurrency[0] < n,
			fmt.Sprintf("--concurrency is the total, and too small for %d shards; raise it, or use fewer", n)},
		{s.Limit.Requests > 0 && s.Limit.Requests < n,
			fmt.Sprintf("--requests is the total, and too small for %d shards; raise it, or use fewer", n)},
	}, rules...)
}
