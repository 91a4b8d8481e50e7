package workload

import (
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// A setting is a field of the request that a row may set. read refuses a value that the API would,
// since a column of that name then holds something else, such as the temperature of a room.
type setting struct {
	name string
	read func(rows.Field) (json.RawMessage, bool)
}

// settings has each by its key. Nothing else of a log is sent, so that its keys and headers never are.
var settings = byKey([]setting{
	{"temperature", number(0, 2)}, {"top_p", number(0, 1)}, {"min_p", number(0, 1)}, {"top_k", integer},
	{"presence_penalty", number(-2, 2)}, {"frequency_penalty", number(-2, 2)}, {"repetition_penalty", number(0, 10)},
	{"seed", integer}, {"min_tokens", integer}, {"top_logprobs", integer},
	{"stop", stops}, {"stop_token_ids", structured},
	{"logprobs", boolean}, {"ignore_eos", boolean}, {"parallel_tool_calls", boolean},
	{"continue_final_message", boolean}, {"add_generation_prompt", boolean},
	{"response_format", object}, {"logit_bias", object}, {"chat_template_kwargs", object},
	{"structured_outputs", object}, {"guided_json", object}, {"guided_choice", structured},
	{"guided_regex", anyValue}, {"guided_grammar", anyValue},
	{"reasoning_effort", anyValue}, {"tool_choice", anyValue},
})

func byKey(list []setting) map[string]setting {
	keyed := map[string]setting{}
	for _, s := range list {
		keyed[rows.Key(s.name)] = s
	}
	keyed["stopsequences"] = keyed["stop"]
	return keyed
}

func number(least, most float64) func(rows.Field) (json.RawMessage, bool) {
	return func(f rows.Field) (json.RawMessage, bool) {
		v, ok := f.Float()
		data, _ := json.Marshal(v) // it is finite if ok
		return data, ok && v >= least && v <= most
	}
}

func integer(f rows.Field) (json.RawMessage, bool) {
	digits := []byte(f.String())
	if json.Unmarshal(digits, new(int64)) == nil && string(digits) != "null" {
		return digits, true // a float would round a large seed
	}
	v, _ := f.Float()
	const exactInFloat = 1e15
	data, ok := number(-exactInFloat, exactInFloat)(f)
	return data, ok && v == math.Trunc(v)
}

func boolean(f rows.Field) (json.RawMessage, bool) {
	word := strings.ToLower(f.String())
	return json.RawMessage(word), word == "true" || word == "false"
}

func anyValue(f rows.Field) (json.RawMessage, bool) { return f.Unquoted().JSON(), true }

func object(f rows.Field) (json.RawMessage, bool) {
	data := f.Unquoted().JSON()
	return data, data[0] == '{'
}

func structured(f rows.Field) (json.RawMessage, bool) {
	data := f.Unquoted().JSON()
	return data, data[0] == '[' || data[0] == '{'
}

func stops(f rows.Field) (json.RawMessage, bool) {
	data := f.Unquoted().JSON()
	return data, json.Unmarshal(data, new(string)) == nil || json.Unmarshal(data, new([]string)) == nil
}

// settingsKeys name objects that hold a row's settings.
var settingsKeys = []string{
	"modelparameters", "modelparams", "modelkwargs", "parameters", "params", "optionalparams", "requestparams",
	"invocationparams", "samplingparams", "sampling", "generationconfig", "generationparams", "generationkwargs",
	"inferenceconfig", "hyperparameters", "settings", "options", "config", "extrabody", "extra",
}

func isSetting(f rows.Field) bool {
	_, ok := settings[f.Key]
	return ok || slices.Contains(outputKeys, f.Key) || f.Key == "tools" || f.Key == "model"
}

// openSettings adds the members of such objects to the row.
// Those that are no settings have no key, and so are reported.
func openSettings(row rows.Row) rows.Row {
	for i := 0; i < len(row); i++ {
		if !slices.Contains(settingsKeys, row[i].Key) {
			continue
		}
		members, _ := row[i].Object()
		if !slices.ContainsFunc(members, isSetting) {
			continue
		}
		row[i].Used, row[i].Key = true, ""
		for _, member := range members {
			if !isSetting(member) && member.Key != "extrabody" {
				member.Key = ""
			}
			member.Name = row[i].Name + "." + member.Name
			row = append(row, member)
		}
	}
	return row
}

// addSettings gives a row's settings and tools to each of its turns that has none of its own.
func (e *entry) addSettings(turns []entryTurn, row rows.Row) {
	set := func(name string, value json.RawMessage) {
		for i := range turns {
			if turns[i].fields[name] == nil {
				turns[i].setField(name, value)
			}
		}
	}
	for i, f := range row {
		s, ok := settings[f.Key]
		isStop := f.Key == "stop" && f.String() != "" && f.String() != "null" // a line end is a usual one
		if !ok || f.Blank() && !isStop {
			continue
		}
		if value, ok := s.read(f); ok {
			set(s.name, value)
			row[i].Used = true
			e.needsChat = e.needsChat || f.Key == "toolchoice"
			e.detailed = e.detailed || f.Key != "toolchoice"
		}
	}
	if f := row.Find(toolKeys...); f != nil {
		tools, changed, ok := toolList(*f)
		f.Used = ok
		if tools != nil {
			set("tools", tools)
			e.needsChat, e.detailed = true, e.detailed || changed || f.Key != "tools"
		}
	}
}

func (t *entryTurn) setField(name string, value any) {
	if t.fields == nil {
		t.fields = map[string]any{}
	}
	t.fields[name] = value
}
