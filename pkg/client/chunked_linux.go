//go:build linux && (amd64 || arm64)

package client

import (
	"bytes"
	"errors"
	"io"
	"strconv"
)

// dechunker undoes HTTP's chunked framing, of bytes that are handed to it in pieces of any size.
// The standard library's can only pull them, which would take a goroutine that wakes for each.
type dechunker struct {
	// left is the bytes of this chunk that are still to come.
	left  uint64
	state chunkState
	// line is the start of a line that a piece ended in.
	line []byte
}

type chunkState uint8

const (
	beforeSize chunkState = iota
	afterData
	inTrailers
)

var errBadChunk = errors.New("malformed chunked encoding")

// split gives the data in a piece to feed. At the body's end it returns io.EOF, and whatever came after.
func (d *dechunker) split(piece []byte, feed func([]byte) error) (rest []byte, err error) {
	const longestLine = 4 << 10
	for len(piece) > 0 && err == nil {
		if d.left > 0 {
			n := min(d.left, uint64(len(piece)))
			d.left -= n
			piece, err = piece[n:], feed(piece[:n])
			continue
		}
		line, after, whole := bytes.Cut(piece, []byte("\n"))
		if len(d.line)+len(line) > longestLine {
			return nil, errBadChunk
		}
		if !whole || len(d.line) > 0 {
			d.line = append(d.line, line...)
			line = d.line
		}
		piece = after
		if whole {
			err = d.endLine(bytes.TrimRight(line, " \t\r"))
			d.line = d.line[:0]
		}
	}
	return piece, err
}

func (d *dechunker) endLine(line []byte) error {
	switch d.state {
	case afterData:
		d.state = beforeSize
		if len(line) > 0 {
			return errBadChunk
		}
	case inTrailers:
		if len(line) == 0 {
			return io.EOF
		}
	default:
		digits, _, _ := bytes.Cut(line, []byte(";")) // an extension may follow
		size, err := strconv.ParseUint(string(digits), 16, 62)
		if err != nil {
			return errBadChunk
		}
		d.left, d.state = size, afterData
		if size == 0 {
			d.state = inTrailers
		}
	}
	return nil
}
