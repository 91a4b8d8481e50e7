package launch

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
)

const tailLines = 12

// logFile copies a server's output to a file line by line, since servers print their own keys as they start.
type logFile struct {
	// input is for the server to write to.
	input, output *os.File
	done          chan struct{}
	tail          []string
}

func openLog(path string, scrub func(string) string) (*logFile, error) {
	file, err := disk.Log(path)
	if err != nil {
		return nil, err
	}
	l := &logFile{done: make(chan struct{})}
	l.output, l.input, err = os.Pipe()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	go func() {
		defer close(l.done)
		defer func() { _ = file.Close() }()
		l.copy(file, scrub)
	}()
	return l, nil
}

func (l *logFile) copy(to io.Writer, scrub func(string) string) {
	const longestLine = 1 << 20
	lines := bufio.NewReaderSize(l.output, longestLine)
	const longestShown = 300 // of the tail, which is shown in a terminal
	for {
		line, err := lines.ReadSlice('\n')
		text := scrub(string(line))
		_, _ = io.WriteString(to, text) // a full disk must not block the server
		// A progress bar redraws its line, and only its last state tells anything.
		text = strings.TrimRight(text, "\r\n")
		text = human.Cut(human.Line(text[strings.LastIndexByte(text, '\r')+1:]), longestShown)
		if text != "" {
			l.tail = append(l.tail[max(0, len(l.tail)+1-tailLines):], text)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// drained reports whether every process that could write to the log has ended.
func (l *logFile) drained() bool {
	_ = l.input.Close() // our own copy, perhaps for the second time
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// close returns the last lines.
func (l *logFile) close() []string {
	_ = l.input.Close()
	select {
	case <-l.done:
	case <-time.After(time.Second): // a process that left the group still has the pipe
	}
	_ = l.output.Close()
	<-l.done
	return l.tail
}
