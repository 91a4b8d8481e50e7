package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color/palette"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// This file adds to an arrival what its kind of request needs besides text.

// ImageSize is in pixels.
type ImageSize struct{ Width, Height int }

func (s ImageSize) String() string { return fmt.Sprintf("%dx%d", s.Width, s.Height) }

// Abandon is the share of requests whose users leave, and after how long.
type Abandon struct {
	Share float64
	After time.Duration
}

func (a Abandon) String() string {
	if a.Share == 0 {
		return ""
	}
	return fmt.Sprintf("%.6g%%@%v", 100*a.Share, a.After)
}

func (s *Source) complete(item Item, lengths *rand.Rand, err error) (Item, error) {
	if err != nil {
		return item, err
	}
	class, server, index := &s.Classes[item.ClassIndex], &s.Servers[item.ClassIndex], s.index
	if server.API.Kind().Batch {
		if item, err = s.batch(item, lengths); err != nil {
			return item, err
		}
	}
	for i := range item.Turns {
		turn := &item.Turns[i]
		if turn.Prompt > 0 {
			turn.Prompt += server.ToolTokens + class.Images*server.ImageTokens
		}
		if class.Images > 0 {
			text := turn.Messages
			turn.Messages = func() []client.Message {
				return class.withImages(text(), stream(s.Salt, forImages, s.id, index, uint64(i)))
			}
		}
		if class.Tools != nil && i > 0 {
			turn.FromFile = class.Dataset != "" && !s.synthetic
			turn.ToolResult = func(call int) string {
				tokens := class.PromptLength().Draw(stream(s.seed, forToolResults, index, uint64(i), uint64(call)))
				return words(stream(s.Salt, forToolResults, s.id, index, uint64(i), uint64(call)), server.Scale.words(float64(tokens)))
			}
		}
		if leave := class.Abandon; leave.Share > 0 && stream(s.seed, forAbandons, index, uint64(i)).Float64() < leave.Share {
			turn.AbandonAfter = leave.After
		}
	}
	return item, nil
}

// batch makes one request of an arrival and those of its class that would follow it.
// Where the API takes a query and the texts are a file's, the first is the query.
func (s *Source) batch(first Item, lengths *rand.Rand) (Item, error) {
	class, kind := &s.Classes[first.ClassIndex], s.Servers[first.ClassIndex].API.Kind()
	hasOwnQuery := kind.HasQuery && class.Dataset != "" && !s.synthetic
	texts, size := []Turn{first.Turns[0]}, class.BatchSize
	if hasOwnQuery {
		size++
	}
	for tokens := 0; len(texts) < size; {
		s.index++ // so that its text is its own
		next, err := s.nextOf(first.ClassIndex, lengths)
		if err != nil {
			return first, err
		}
		texts, tokens = append(texts, next.Turns[0]), tokens+next.Turns[0].ownTokens()
		if tokens > maxLength*2 { // chance may take one over the limit, which is of their mean
			return first, tooLong(float64(tokens))
		}
	}

	// A row's settings are those of a chat, which these APIs would refuse.
	request := Turn{Model: texts[0].Model, Clipped: texts[0].Clipped, Shared: texts[0].Shared, entry: new(entryTurn), prefix: -1}
	for _, text := range texts {
		request.Prompt += text.Prompt
		request.tokens += text.ownTokens()
	}
	queryWords := stream(s.Salt, forText, s.id, s.index, 1)
	request.Batch = func() (query string, inputs []string) {
		for _, text := range texts {
			inputs = append(inputs, textOf(text.Messages()))
		}
		if hasOwnQuery {
			return inputs[0], inputs[1:]
		}
		return words(queryWords, queryLength), inputs
	}
	first.Turns, first.Conversation = []Turn{request}, false
	return first, nil
}

const queryLength = 8 // words

// Query is one for a batch outside any level.
func Query() string { return words(stream(rand.Uint64()), queryLength) }

func textOf(messages []client.Message) string {
	parts := make([]string, len(messages))
	for i, m := range messages {
		parts[i] = m.Content
	}
	return strings.Join(parts, "\n")
}

// withImages adds the class's images to the last message.
func (c *Class) withImages(messages []client.Message, rng *rand.Rand) []client.Message {
	messages = slices.Clone(messages) // they may be a file's, and be sent again
	images := make([][]byte, c.Images)
	for i := range images {
		images[i] = noiseImage(c.ImageSize, rng)
	}
	if last := len(messages) - 1; messages[last].Whole == nil && messages[last].Role == "user" {
		messages[last].Images = images
		return messages
	}
	return append(messages, client.Message{Role: "user", Content: "Here are the pictures.", Images: images})
}

// noiseImage is a PNG of one byte a pixel, about as large as a photograph's file. No two are alike, so no server's cache has seen it.
func noiseImage(size ImageSize, rng *rand.Rand) []byte {
	picture := image.NewPaletted(image.Rect(0, 0, size.Width, size.Height), palette.Plan9)
	var eight [8]byte
	for pixels := range slices.Chunk(picture.Pix, len(eight)) {
		binary.LittleEndian.PutUint64(eight[:], rng.Uint64())
		copy(pixels, eight[:])
	}
	file := bytes.NewBuffer(make([]byte, 0, len(picture.Pix)+4*size.Height+2048))
	encoder := png.Encoder{CompressionLevel: png.NoCompression} // noise does not compress
	_ = encoder.Encode(file, picture)                           // writing to memory cannot fail
	return file.Bytes()
}
