package workload

import (
	"time"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// A layout is what a published trace or data set has beyond the plain names. All are spelled as by rows.Key.
type layout struct {
	name string
	// mark is a field that tells its rows from those of the layouts below it.
	mark                      string
	promptLength, replyLength string
	// time is the column whose bare numbers count unit.
	time string
	unit time.Duration
	// imitated says that other files take its names and count another unit, so that odd times are doubted.
	imitated bool
	// blockSize is the tokens that each of hash_ids stands for.
	blockSize int
}

const mooncakeBlock = 512

var layouts = []layout{
	{name: "Azure", mark: "contexttokens", promptLength: "contexttokens", replyLength: "generatedtokens"},
	{name: "Qwen-Bailian", mark: "parentchatid", time: "timestamp", unit: time.Second, blockSize: 16},
	{
		name: "BurstGPT", mark: "requesttokens", promptLength: "requesttokens", replyLength: "responsetokens",
		time: "timestamp", unit: time.Second,
	},
	{
		name: "Vidur", mark: "numprefilltokens", promptLength: "numprefilltokens", replyLength: "numdecodetokens",
		time: "arrivedat", unit: time.Second,
	},
	{
		name: "Mooncake", mark: "hashids", blockSize: mooncakeBlock,
		time: "timestamp", unit: time.Millisecond, imitated: true,
	},
	{
		name: "AIBrix", mark: "requests", promptLength: "promptlength",
		time: "timestamp", unit: time.Millisecond, imitated: true,
	},
	{name: "GuideLLM", mark: "prompttokenscount", promptLength: "prompttokenscount", replyLength: "outputtokenscount"},
	{name: "MLPerf", mark: "tokinputlength", promptLength: "tokinputlength", replyLength: "tokoutputlength"},
}

// layoutOf returns the zero layout for a row that has no mark.
func layoutOf(row rows.Row) layout {
	for _, l := range layouts {
		if hasKey(row, l.mark) {
			return l
		}
	}
	return layout{}
}

// withLayouts adds, to the plain names of a column, those that the layouts give it.
func withLayouts(column func(layout) string, keys ...string) []string {
	for _, l := range layouts {
		if key := column(l); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
