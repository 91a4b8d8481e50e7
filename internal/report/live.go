package report

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/plain"
	"github.com/loadtest/loadtest/internal/runner"
)

// Live shows a run under way: in place on a terminal, and as occasional lines elsewhere.
// It writes from its own goroutine, so that a stuck terminal cannot hold up the run.
type Live struct {
	out    io.Writer
	size   func() (columns, rows int) // nil if out is no terminal
	colour bool

	frames chan []line
	done   chan struct{}
	close  func()
}

type line struct{ text, style string }

const (
	plainEvery = 10 * time.Second
	green      = "\x1b[32m"
	red        = "\x1b[31m"
	bold       = "\x1b[1m"
)

// NewLive starts the view. size is nil unless out is a terminal.
func NewLive(out io.Writer, size func() (columns, rows int), colour bool) *Live {
	v := &Live{out: out, size: size, colour: colour, frames: make(chan []line, 1), done: make(chan struct{})}
	v.close = sync.OnceFunc(func() { close(v.frames) })
	go v.run()
	return v
}

// Close erases the view.
func (v *Live) Close() {
	v.close()
	<-v.done
}

// Say shows what is being waited for.
func (v *Live) Say(text string) { v.offer([]line{{text: text + "…"}}) }

// Show shows the progress of a level.
func (v *Live) Show(p runner.Progress) { v.offer(frame(p)) }

// offer replaces any frame that is still waiting.
func (v *Live) offer(f []line) {
	select {
	case <-v.frames:
	default:
	}
	v.frames <- f
}

func (v *Live) run() {
	defer close(v.done)
	printed := time.Now()
	for f := range v.frames {
		if v.size != nil {
			v.draw(f)
		} else if time.Since(printed) >= plainEvery {
			printed = time.Now()
			var parts []string
			for _, l := range f {
				parts = append(parts, strings.Trim(plain.Line(l.text), "█░ "))
			}
			_, _ = fmt.Fprintln(v.out, join("; ", parts...))
		}
	}
	if v.size != nil {
		v.draw(nil)
	}
}

// draw leaves the cursor at the top of the view. Erasing from there works
// however a resize has folded the lines below it.
func (v *Live) draw(f []line) {
	columns, rows := v.size()
	f = f[:min(len(f), max(1, rows-1))]
	var b strings.Builder
	b.WriteString("\r\x1b[J\x1b[?7l") // no wrapping, in case a character is two columns wide
	for i, l := range f {
		text := plain.Cut(plain.Line(l.text), max(1, columns-1))
		if v.colour && l.style != "" {
			text = l.style + text + "\x1b[0m"
		}
		b.WriteString(when(i > 0, "\r\n") + text)
	}
	b.WriteString(when(len(f) > 1, "\x1b[%dA", len(f)-1) + "\r\x1b[?7h")
	_, _ = io.WriteString(v.out, b.String())
}

func frame(p runner.Progress) []line {
	const barWidth = 20
	clock := func(d time.Duration) string { return d.Round(time.Second).String() }
	name := p.Load.String() + when(p.Of > 1, " (%d of %d)", p.Level+1, p.Of) + when(p.Of == 0, " (trial %d)", p.Level+1)
	if p.WarmUp {
		name = "warm-up"
	}
	left, filled := "", 0
	switch {
	case p.Draining:
		left, filled = "waiting for the last replies", barWidth
	case p.Left >= 0:
		left, filled = clock(p.Left)+" left", int(barWidth*p.Elapsed/max(1, p.Elapsed+p.Left))
	}
	bar := strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
	rolling := func(name string, r *runner.Rolling) string {
		return strings.TrimPrefix(or(r, func(r runner.Rolling) string {
			return fmt.Sprintf("%s p50 %s, p95 %s", name, plain.Ms(r.P50), plain.Ms(r.P95))
		}), missing)
	}
	lines := []line{
		{name + ": " + join(", ", clock(p.Elapsed), left) + " " + bar, bold},
		{text: fmt.Sprintf("%s in flight, %s ok, %s req/s, %s tok/s", plain.Count(p.InFlight), plain.Count(p.OK), plain.Number(p.Rate), plain.Number(p.TokenRate))},
	}
	if p.TTFT != nil {
		lines = append(lines, line{text: join(" | ", rolling("TTFT", p.TTFT), rolling("ITL", p.ITL))})
	}
	for _, v := range p.SLOs {
		if v.Met != nil && !p.WarmUp {
			l := line{fmt.Sprintf("%s missed so far: %s within it", v.Objective, plain.Percent(*v.Attainment)), red}
			if *v.Met {
				l = line{strings.Replace(l.text, " missed ", " met ", 1), green}
			}
			lines = append(lines, l)
		}
	}
	if p.Failed > 0 {
		lines = append(lines, line{fmt.Sprintf("%s failed, last %s", plain.Count(p.Failed), p.LastError), red})
	}
	return lines
}
