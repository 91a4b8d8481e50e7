package scenario

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/textfile"
	"github.com/loadtest/loadtest/internal/workload"
)

// addFileFlags adds those that say how a data set or a trace is read.
func (c *Class) addFileFlags(f *pflag.FlagSet) {
	o := &c.File
	AddReadingFlags(f, o)
	f.BoolVar(&o.RowModels, "row-models", o.RowModels, "send each row of a file to the model that it names")
}

// AddReadingFlags adds those of them that do not bear on what is sent.
func AddReadingFlags(f *pflag.FlagSet, o *workload.FileOptions) {
	// A class may name a role again that it has inherited.
	var own workload.Mapping
	addMapping := func(text string) (err error) {
		own, err = own.With(text)
		if err == nil {
			o.Map = own.Over(o.Map)
		}
		return err
	}
	f.Var(&value{"list", "", addMapping}, "map",
		"name a file's columns as `ROLE=COLUMN`,...: prompt, time, prompt-tokens, output-tokens and more")
	f.Var(One(&o.TimeUnit, "", workload.ParseTimeUnit), "time-unit", "the `UNIT` of a trace's times: s, ms, us or ns")
	f.Var(One(&o.BlockSize, "", Whole(1, 512)), "block-size",
		"the `TOKENS` that each of hash_ids stands for (default: 512; 16 for Qwen-Bailian)")
	f.Var(One(&o.Encoding, "", textfile.ParseEncoding), "encoding",
		"the `NAME` of a file's encoding, such as windows-1250 or shift_jis")
	f.StringVar(&o.MediaDir, "media-dir", o.MediaDir, "let a file's rows name media under this `DIR` too")
}

// fileRules find options that no file is there for. A class without a file may inherit them from one that has.
func (s *Scenario) fileRules() []rule {
	traced := s.Trace.Path != ""
	hasFile := traced || slices.ContainsFunc(s.Classes(), func(c Class) bool { return c.Dataset != "" })
	var rules []rule
	for _, c := range s.Classes() {
		o := c.File
		rules = append(rules,
			rule{!hasFile && (o.Map != nil || o.BlockSize > 0 || o.Encoding != "" || o.MediaDir != "" || o.RowModels),
				"--map, --block-size, --encoding, --media-dir and --row-models say how to read a file; " +
					"add --dataset FILE or --trace FILE"},
			rule{!traced && (o.TimeUnit > 0 || o.Map["time"] != ""),
				"--time-unit and --map time= are for a trace; name the file with --trace"},
			rule{c.Column != "" && o.Map["prompt"] != "",
				"--column and --map prompt= both name the prompt; leave out one"})
	}
	return rules
}
