package reference

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"strings"
	"sync"
	"time"
)

const dimensions = 1024

// vector has as many digits as a real server writes.
var vector = sync.OnceValue(func() string {
	numbers := make([]float32, dimensions)
	for i := range numbers {
		numbers[i] = float32(math.Sin(float64(i+1)) / 20)
	}
	text, _ := json.Marshal(numbers) // they are finite
	return string(text)
})

// embed answers after the script's TTFT, which for a batch is its whole time.
// Only batches of several inputs are recorded.
func (s *server) embed(c net.Conn, body []byte, arrived time.Time) error {
	var request struct{ Input []string }
	if json.Unmarshal(body, &request) != nil || len(request.Input) == 0 {
		return respond(c, "400 Bad Request", nil)
	}
	var reply strings.Builder
	tokens := 0
	reply.Grow(len(request.Input) * (len(vector()) + 64))
	reply.WriteString(`{"object":"list","data":[`)
	for i, text := range request.Input {
		if i > 0 {
			reply.WriteByte(',')
		}
		fmt.Fprintf(&reply, `{"index":%d,"object":"embedding","embedding":%s}`, i, vector())
		tokens += strings.Count(text, " ") + 1
	}
	fmt.Fprintf(&reply, `],"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, tokens)

	time.Sleep(time.Until(arrived.Add(s.TTFT)))
	_, err := fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		reply.Len(), reply.String())
	now := time.Now()
	if len(request.Input) > 1 {
		s.record(arrived, now, now, len(request.Input), nil)
	}
	return err
}
