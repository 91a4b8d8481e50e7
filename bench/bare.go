//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// readBare is the least that any client must do: it sends the load of the CPU
// benchmark and reads the replies, looking only for their end.
func readBare(url string) {
	body := `{"max_tokens":128,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 128) + `"}]}`
	request := fmt.Appendf(nil, "POST /v1/chat/completions HTTP/1.1\r\nHost: bare\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	var wg sync.WaitGroup
	start := time.Now()
	for i := range streams {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
		wg.Go(func() {
			conn, buffer := must(net.Dial("tcp", strings.TrimPrefix(url, "http://"))), make([]byte, 4096)
			for range closedRequests / streams {
				must(conn.Write(request))
				for n := 0; !bytes.HasSuffix(buffer[:n], []byte("\r\n0\r\n\r\n")); {
					n = must(conn.Read(buffer))
				}
			}
		})
	}
	wg.Wait()
}
