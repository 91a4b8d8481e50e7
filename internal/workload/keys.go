package workload

import (
	"slices"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// The names that are understood, as rows.Key spells them. Where a row has several of one list, the first in the list counts.
var (
	// taskKeys are parts of one prompt, and are joined in this order.
	taskKeys = []string{"instruction", "context", "input", "question"}
	textKeys = []string{"text", "texts", "textinput", "content", "query", "prompts"}
	// rareTextKeys hold the prompt only if no key above does.
	rareTextKeys = []string{
		"usermessage", "userprompt", "userinput", "userquery", "userquestion", "usertext",
		"prompttext", "inputtext", "questiontext", "querytext", "inputs", "problem", "utterance",
	}
	// countKeys come last, since they more often number the turns or the conversations.
	countKeys = []string{"turn", "conversation"}
	listKeys  = []string{"messages", "turns", "conversations"}

	contextKeys = []string{"context", "contexts", "retrievedcontext", "retrievedcontexts", "passage", "passages", "document", "documents"}
	choiceKeys  = []string{"choices", "options", "answerchoices", "answeroptions", "endings"}
	historyKeys = []string{"history", "chathistory", "conversationhistory", "messagehistory", "previousmessages"}
	systemKeys  = []string{"systemprompt", "system", "prefix", "systemmessage", "systeminstruction"}
	toolKeys    = []string{"tools", "functions", "function", "availabletools"}
	modelKeys   = []string{"model", "modelname", "modelid"}
	blockKeys   = []string{"hashids", "blockhashes", "blockids"}
	// threadKeys name a session only where the rows also number their turns or name their speakers.
	threadKeys = []string{"conversationid", "convid", "threadid", "chatid", "dialogid", "dialogueid", "session"}

	imageKeys = []string{"image", "images", "imageurl", "imageurls", "imagepath", "imagepaths", "imagefile", "imagefiles"}
	audioKeys = []string{"audio", "audios", "audiourl", "audiourls"}
	videoKeys = []string{"video", "videos", "videourl", "videourls"}

	// commonLengthKeys are Azure's, Mooncake's, GuideLLM's and OpenAI's.
	commonLengthKeys = []string{"prompttokenscount", "inputtokenscount", "inputlength", "contexttokens", "inputtokens", "prompttokens"}
	promptKeys       = append(slices.Clip(commonLengthKeys),
		"requesttokens", "numprefilltokens", "prefilltokens", "promptlength", "promptlen", "inputlen", "tokinputlength", "tokinputlen",
		"numprompttokens", "numinputtokens", "prompttokencount", "inputtokencount", "tokensin", "isl",
	)
	// replyLengthKeys tell how long a reply was, and the others add the limits that a request may set.
	replyLengthKeys  = []string{"outputtokens", "outputtokenscount", "completiontokenscount", "outputlength", "generatedtokens", "completiontokens"}
	commonOutputKeys = append(slices.Clip(replyLengthKeys), "maxcompletiontokens", "maxtokens", "maxoutputtokens")
	outputKeys       = append(slices.Clip(commonOutputKeys),
		"responsetokens", "numdecodetokens", "decodetokens", "responselength", "completionlength", "outputlen", "expectedoutputlen",
		"tokoutputlength", "tokoutputlen", "numoutputtokens", "numcompletiontokens", "outputtokencount", "tokensout", "osl",
		"maxnewtokens", "numpredict",
	)

	// anyTextKeys are those that may hold what is asked.
	anyTextKeys    = slices.Concat(commonTextKeys, rareTextKeys, countKeys)
	commonTextKeys = slices.Concat([]string{rows.Line}, listKeys, taskKeys, textKeys)
	// columnKeys mark a line as a table's header.
	columnKeys = slices.Concat(anyTextKeys, promptKeys, []string{"requestbody"})
)

// These keys come only from --map. Their dashes keep them apart from any name in a file.
const (
	mappedTime  = "-time"
	mappedReply = "-reply"
)
