package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Differences names what makes two runs unlike, other than the server.
func Differences(base, next *Run) (found []string) {
	differ := func(what string, a, b any) {
		if !reflect.DeepEqual(a, b) {
			found = append(found, fmt.Sprintf("%s (%v against %v)", what, a, b))
		}
	}
	// A prediction sends no request, so only its load and its lengths can differ.
	sent := !base.Method.Predicted && !next.Method.Predicted
	if sent {
		differ("simulated", base.Method.Simulated, next.Method.Simulated)
	}
	differ("the share of the load", shareOf(&base.Method), shareOf(&next.Method))
	differ("the number of levels", len(base.Levels), len(next.Levels))
	for i := range min(len(base.Levels), len(next.Levels)) {
		a, b := base.Levels[i].Load, next.Levels[i].Load
		if !a.Same(b) {
			differ("the load", a.String(), b.String())
		} else {
			differ("--arrivals", a.Arrivals, b.Arrivals)
			differ("--max-rate", a.MaxRate, b.MaxRate)
			differ("the stages", a.Stages, b.Stages)
			differ("the replay", a.Trace, b.Trace)
		}
	}
	differ("the number of classes", len(base.Method.Workload), len(next.Method.Workload))
	for i := range min(len(base.Method.Workload), len(next.Method.Workload)) {
		a, b := base.Method.Workload[i], next.Method.Workload[i]
		differ("a class's weight", a.Weight, b.Weight)
		differ("--prompt-tokens", cmp.Or(a.PromptTokens, "a file's"), cmp.Or(b.PromptTokens, "a file's"))
		differ("--output-tokens", cmp.Or(a.OutputTokens, "a file's"), cmp.Or(b.OutputTokens, "a file's"))
		differ("--prefix-tokens", a.PrefixTokens, b.PrefixTokens)
		differ("--prefixes", a.Prefixes, b.Prefixes)
		differ("--turns", cmp.Or(a.Turns, "1"), cmp.Or(b.Turns, "1"))
		differ("--think-time", a.ThinkTime.Seconds(), b.ThinkTime.Seconds())
		differ("--unique", a.Unique, b.Unique)
		differ("--no-stream", a.NoStream, b.NoStream)
		differ("--batch-size", a.BatchSize, b.BatchSize)
		differ("--images", a.Images, b.Images)
		differ("--image-size", a.ImageSize, b.ImageSize)
		differ("--json-schema", cmp.Or(a.Schema, "none"), cmp.Or(b.Schema, "none"))
		differ("--tools", cmp.Or(a.ToolsDigest, "none"), cmp.Or(b.ToolsDigest, "none"))
		differ("--tool-choice", cmp.Or(a.ToolChoice, "auto"), cmp.Or(b.ToolChoice, "auto"))
		differ("--abandon", cmp.Or(a.Abandon, "none"), cmp.Or(b.Abandon, "none"))
		differ("--row-models", a.RowModels, b.RowModels)
		differ("a class's extra-body", compact(a.ExtraBody), compact(b.ExtraBody))
		if a.BatchSize > 0 && b.BatchSize > 0 {
			differ("--api", cmp.Or(a.API, base.Method.API), cmp.Or(b.API, next.Method.API))
		}
		if a.Digest != b.Digest {
			found = append(found, fmt.Sprintf("the file's rows (%s against %s)", cmp.Or(a.File, "none"), cmp.Or(b.File, "none")))
		}
	}
	// By default, replies are forced only on engines that are known to obey, which is no choice of the user's.
	if a, b := base.Method, next.Method; sent && (a.Server.Kind == b.Server.Kind || a.NaturalLength || b.NaturalLength) {
		differ("--ignore-eos", a.IgnoreEOS, b.IgnoreEOS)
	}
	if sent {
		differ("--extra-body", compact(base.Method.ExtraBody), compact(next.Method.ExtraBody))
	}
	return slices.Compact(found)
}

func compact(body json.RawMessage) string {
	return cmp.Or(strings.Join(strings.Fields(string(body)), ""), "none")
}

func shareOf(m *Method) string {
	switch {
	case m.Whole():
		return "all"
	case m.Shard != nil:
		return fmt.Sprintf("1 of %d shards", m.Shard.Count)
	}
	return fmt.Sprintf("%d whole shards of %d", m.Merged.Count-len(m.Merged.Missing)-len(m.Merged.Interrupted), m.Merged.Count)
}
