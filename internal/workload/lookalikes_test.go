package workload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALookalikeIsRefusedWithTheMapThatReadsIt(t *testing.T) {
	t.Parallel()
	const hi = `[{"role": "user", "content": "Hi"}]`
	for _, c := range []struct {
		file, remedy, want string
		isTrace            bool
	}{
		{file: `{"id": "a long id", "user_prompt": "a"}`, remedy: "prompt=user_prompt", want: "a > 128"},
		{file: "Questions\nWhy?\nHow?\n", remedy: "prompt=Questions", want: "Why? > 128"},
		{file: "Id;Input Text;OSL\n1;a;7\n", remedy: "prompt=Input_Text,output-tokens=OSL", want: "a > 7"},
		{file: `{"conversation": "Hello"}`, remedy: "prompt=conversation", want: "Hello > 128"},
		{file: `{"name": "set"}` + "\n" + `{"problem": "a"}`, remedy: "prompt=problem", want: "a > 128"},
		{file: `{"chat": ` + hi + `, "answer": ` + hi + `}`, remedy: "prompt=chat", want: "Hi > 128"},
		{
			file: `{"inputs": {"question": "q"}, "outputs": {"text": "long"}}`, remedy: "prompt=inputs.question",
			want: "q > 1",
		},
		{file: "isl,osl\n30,7\n", remedy: "prompt-tokens=isl,output-tokens=osl", want: "30 words > 7"},

		// Without its lookalike, each of these would still make a request, but another.
		{file: `{"prompt": "a", "num_output_tokens": 7}`, remedy: "output-tokens=num_output_tokens", want: "a > 7"},
		{file: `{"user_query": "a", "input_length": 9}`, remedy: "prompt=user_query", want: "a > 128"},
		{
			file: `{"problem": "a", "image": "red.png"}`, remedy: "prompt=problem",
			want: "{content:[a,PNG],role:user} > 128",
		},
		{
			file:   `{"context": "c", "problem": "q", "options": ["x", "y"]}`,
			remedy: "prompt=problem,context=context,choices=options", want: "c\n\nq\n\nA. x\nB. y > 128",
		},
		{file: "problem,A,B,C\nq,x,y,z\n", remedy: "prompt=problem,choices=A", want: "q\n\nA. x\nB. y\nC. z > 128"},
		{
			file: `{"request": {"prompt": "a", "max_tokens": 99}, ` +
				`"result": {"data": {"usage": {"output_tokens": 7}}}}`,
			remedy: "output-tokens=result.data.usage.output_tokens", want: "a > 7",
		},
		{
			file: `{"meta": {"ts": 1780000000}, "call": {"json": {"top_p": 1, "messages": ` + hi + `}}, ` +
				`"stats": {"completion_tokens": 7}}`,
			remedy: "prompt=call.json.messages,output-tokens=stats.completion_tokens,time=meta.ts",
			want:   "Hi + {top_p:1} > 7", isTrace: true,
		},
	} {
		var tr *Trace
		if c.isTrace {
			tr = trace()
		}
		_, err := openWith(t.Context(), sample(t, c.file), tr, FileOptions{})
		require.Error(t, err, c.file)
		_, remedy, _ := strings.Cut(err.Error(), "add --map ")
		require.Equal(t, c.remedy, remedy, err)
		items, _ := itemsOf(t, c.file, tr, mapped(remedy))
		assert.Equal(t, c.want, brief(items[0]))
	}
}

func TestALookalikeThatIsNotNeededIsOnlyNamed(t *testing.T) {
	t.Parallel()
	const file = `{"prompt": "a", "user_query": "b", "osl": 7}`
	fileCase{
		file: file, options: mapped("output-tokens="), want: []string{"a > 128"}, notice: "user_query, osl.",
	}.check(t, nil)

	w := &Workload{Classes: []Class{{Dataset: sample(t, file), Output: new(Fixed(5))}}}
	assert.NoError(t, w.Check(t.Context()), "the run has its own lengths")
}
