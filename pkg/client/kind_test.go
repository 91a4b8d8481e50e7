package client

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// uploadKind sends a form with a file, and gets plain text back.
var uploadKind = RequestKind{
	API:    "upload",
	build:  func(Request, *Options) object { return object{"file": []byte{0, 0xff, '"'}} },
	expect: func(*Payload, object, Request, *Options) {},
	encode: func(fields object) ([]byte, string, error) {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for name, value := range fields {
			if err := form.WriteField(name, fmt.Sprintf("%s", value)); err != nil {
				return nil, "", err
			}
		}
		err := form.Close()
		return body.Bytes(), form.FormDataContentType(), err
	},
	parseWhole: func(e *event, data []byte) error {
		e.text = data
		return nil
	},
}

func TestAKindMayHaveBodiesThatAreNotJSON(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, serve func(http.Handler, Options) (*Client, *Payload)) {
		c, _ := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "%x %s %s %s",
				r.FormValue("file"), r.FormValue("model"), r.FormValue("language"), r.Header.Get("X-Session"))
		}), Options{Model: "m", ExtraBody: object{"language": "en"}})
		c.kind = &uploadKind
		p, err := c.Prepare(Request{KeepText: true, Header: http.Header{"X-Session": {"7"}}})
		require.NoError(t, err)
		assert.JSONEq(t, `{"file":"(3 bytes)","model":"m","language":"en"}`, string(p.JSON()))

		r := c.Do(t.Context(), p)
		require.Nil(t, r.Err)
		assert.Equal(t, "00ff22 m en 7", r.Text)
		assert.False(t, r.Last.IsZero())
		assert.Equal(t, "application/json", c.template.Header.Get("Content-Type"), "other requests keep theirs")
	})
}

func TestARerankThatAsksForTheBestFew(t *testing.T) {
	t.Parallel()
	// With the query, these have 10, 20, 30 and 40 bytes, and a token for every two.
	var documents []string
	for i := range 4 {
		documents = append(documents, strings.Repeat("d", 10*i+8))
	}
	counted := func(indexes ...int) string {
		var results []string
		for _, i := range indexes {
			results = append(results, fmt.Sprintf(`{"score":1,"index":%d,"meta_info":{"prompt_tokens":%d}}`, i, 5*i+5))
		}
		return "[" + strings.Join(results, ",") + "]"
	}
	const withUsage = `{"data":[{"index":2,"relevance_score":1}],"usage":{"total_tokens":50}}`
	for name, c := range map[string]struct {
		extra   object
		reply   string
		failure string
	}{
		"all are asked for":              {nil, counted(3, 2, 1, 0), ""},
		"only the shortest comes back":   {object{"top_n": 1}, counted(0), ""},
		"the longest two come back":      {object{"top_n": 2}, counted(3, 2), ""},
		"more than there are":            {object{"top_n": 9}, counted(3, 2, 1, 0), ""},
		"under its other name":           {object{"top_k": 1}, withUsage, ""},
		"a server that ignores the name": {object{"top_k": 1}, counted(3, 2, 1, 0), ""},
		"one is lost":                    {nil, counted(3, 2, 1), "has 3 results, and should have 4"},
		"one of the best is lost":        {object{"top_k": 2}, counted(3), "has 1 results, and should have 2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			dial := testnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, c.reply)
			}))
			client, err := New(Options{URL: testnet.URL, API: Rerank, ExtraBody: c.extra, Dial: dial})
			require.NoError(t, err)
			defer client.Close()
			p, err := client.Prepare(Request{Query: "qq", Inputs: documents})
			require.NoError(t, err)
			assert.Equal(t, 4, p.Inputs(), name)

			r := client.Do(t.Context(), p)
			if c.failure != "" {
				assert.ErrorContains(t, r.Err, c.failure, name)
			} else if assert.Nil(t, r.Err, name) {
				assert.Equal(t, 50, *r.Usage.Prompt, name)
			}
		})
	}
}
