package workload

import (
	"slices"

	"github.com/loadtest/loadtest/internal/workload/formats"
	"github.com/loadtest/loadtest/internal/workload/rows"
)

// The plain names, as rows.Key spells them. Where a row has several of one list, the first in the list counts.
// A name that only one data set or trace uses belongs in its row of layouts, and any other is left to --map.
var (
	// taskKeys are parts of one prompt, and are joined in this order.
	taskKeys = []string{"instruction", "context", "input", "question"}
	textKeys = []string{"text", "texts", "textinput", "content", "query", "prompts"}
	// fallbackKeys hold the prompt only if no key above does.
	fallbackKeys = []string{"usermessage", "utterance", "dialog"}
	listKeys     = []string{"messages", "turns", "conversations"}
	// promptKeys are all that may hold what is asked.
	promptKeys = slices.Concat(
		[]string{rows.Line}, listKeys, taskKeys, textKeys, fallbackKeys, []string{"conversation"})

	contextKeys = []string{
		"context", "contexts", "retrievedcontext", "retrievedcontexts", "passage", "passages", "document", "documents",
	}
	choiceKeys  = []string{"choices", "options", "answerchoices", "answeroptions", "endings"}
	historyKeys = []string{"history", "chathistory", "conversationhistory", "messagehistory", "previousmessages"}
	systemKeys  = []string{"systemprompt", "system", "prefix", "systemmessage", "systeminstruction"}
	toolKeys    = []string{"tools", "functions", "function", "availabletools"}
	modelKeys   = []string{"model", "modelname", "modelid"}
	blockKeys   = []string{"hashids", "blockhashes", "blockids"}
	// threadKeys name a session only where the rows also number their turns or name their speakers.
	threadKeys = []string{"conversationid", "convid", "threadid", "chatid", "dialogid", "dialogueid", "session"}
	// These are of a trace. A chat_id may be that of one request.
	traceSessionKeys = []string{"sessionid", "litellmsessionid", "conversationid", "convid", "threadid", "session"}
	agentKeys        = []string{"agent", "agentid", "agentname"}
	endTimeKeys      = []string{"endtime", "endedat", "finishedat", "completedat", "endtimestamp", "end"}
	cachedKeys       = []string{"cachedtokens", "cachereadinputtokens", "cachereadtokens", "promptcachehittokens"}

	imageKeys      = mediaKeys("image")
	audioKeys      = mediaKeys("audio")
	videoKeys      = mediaKeys("video")
	imageCountKeys = []string{"numimages", "imagecount"}

	promptLengthKeys = withLayouts(func(l layout) string { return l.promptLength },
		"inputlength", "inputtokens", "prompttokens", "inputlen", "promptlen")
	// replyLengthKeys tell how long a reply was, and outputKeys add the limits that a request may set.
	replyLengthKeys = withLayouts(func(l layout) string { return l.replyLength },
		"outputtokens", "outputlength", "completiontokens", "outputlen")
	outputKeys = slices.Concat(replyLengthKeys,
		[]string{"maxcompletiontokens", "maxtokens", "maxoutputtokens", "maxnewtokens", "numpredict"})
)

func mediaKeys(kind string) (keys []string) {
	for _, ending := range []string{"", "url", "path", "file"} {
		keys = append(keys, kind+ending, kind+ending+"s")
	}
	return keys
}

// These keys come only from --map. Their dashes keep them apart from any name in a file.
const (
	mappedTime   = formats.MappedTime
	mappedReply  = "-reply"
	mappedExpect = "-expect"
)
