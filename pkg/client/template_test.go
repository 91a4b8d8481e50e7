package client

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEventsThatLookAlikeAreEachReadRightly(t *testing.T) {
	t.Parallel()
	texts := []string{"a", "b", "", "content", "id", `"`, `a"},"finish_reason":"stop`, "\n", "é", "a"}
	for _, first := range texts {
		for _, second := range texts {
			var body strings.Builder
			chunks := 0
			for _, part := range []string{first, second, first} {
				quoted, err := json.Marshal(part)
				require.NoError(t, err)
				body.WriteString(`data: {"id":"a","choices":[{"delta":{"content":` + string(quoted) + "}}]}\n\n")
				chunks += min(1, len(part))
			}
			r := replay(Chat, []byte(body.String()+finish))
			require.Equal(t, []any{first + second + first, chunks}, []any{r.Text, r.Chunks})
		}
	}
	failed := `data: {"choices":[{"delta":{"content":"a"}}],"error":{"message":"lost"},` +
		`"x":[{"delta":{"content":"b"}}]}` + "\n\n"
	require.NotNil(t, replay(Chat, []byte(text("a")+failed+finish)).Err)
}
