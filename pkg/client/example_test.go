package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/loadtest/loadtest/pkg/client"
)

func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, `data: {"choices":[{"delta":{"content":"Hello"},"finish_reason":"stop"}]}`)
	}))
	defer server.Close()

	c, err := client.New(client.Options{URL: server.URL + "/v1/chat/completions", Model: "tiny"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	payload, err := c.Prepare(client.Request{
		Messages:  []client.Message{{Role: "user", Content: "Say hello."}},
		MaxTokens: 16,
		KeepText:  true,
	})
	if err != nil {
		log.Fatal(err)
	}
	result := c.Do(context.Background(), payload)
	fmt.Println(result.Text, result.Finish, result.Err == nil)
	// Output: Hello stop true
}
