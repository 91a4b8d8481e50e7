package svg

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// Point is in pixels from the top left.
type Point struct{ X, Y float64 }

// Pen is how a line, a mark or an area is drawn.
type Pen struct {
	Colour string
	// Width is that of a line, and Size the radius of a mark. Either may be 0.
	Width, Size float64
	Dash        string
	// Shape is circle, ring, square, triangle, diamond or cross.
	Shape string
	// Fade is from 0 for opaque to 1.
	Fade float64
}

// Canvas gathers a drawing of the few shapes that charts need. All text stays text.
type Canvas struct{ body strings.Builder }

func (c *Canvas) path(points []Point, paint string, fade float64) {
	c.body.WriteString(`<polyline points="`)
	for _, p := range points {
		fmt.Fprintf(&c.body, "%.1f,%.1f ", p.X, p.Y)
	}
	fmt.Fprintf(&c.body, `" %s opacity="%.2f"/>`+"\n", paint, 1-fade)
}

// Line joins the points, if the pen has a width.
func (c *Canvas) Line(pen Pen, points ...Point) {
	if pen.Width > 0 {
		c.path(points, fmt.Sprintf(
			`fill="none" stroke="%s" stroke-width="%.1f" stroke-dasharray="%s" stroke-linejoin="round"`,
			pen.Colour, pen.Width, pen.Dash), pen.Fade)
	}
}

// Fill paints the area within the points.
func (c *Canvas) Fill(pen Pen, points ...Point) {
	c.path(points, fmt.Sprintf(`fill="%s"`, pen.Colour), pen.Fade)
}

// Box paints a rectangle.
func (c *Canvas) Box(pen Pen, from, to Point) {
	c.Fill(pen, from, Point{to.X, from.Y}, to, Point{from.X, to.Y})
}

// Mark draws the pen's shape, if it has a size.
func (c *Canvas) Mark(pen Pen, at Point) {
	corner := func(x, y float64) Point { return Point{at.X + x*pen.Size, at.Y + y*pen.Size} }
	switch {
	case pen.Size == 0:
	case pen.Shape == "cross":
		stroke := Pen{Colour: pen.Colour, Width: pen.Size / 2}
		c.Line(stroke, corner(-1, -1), corner(1, 1))
		c.Line(stroke, corner(-1, 1), corner(1, -1))
	case pen.Shape == "square":
		c.Box(pen, corner(-0.9, -0.9), corner(0.9, 0.9))
	case pen.Shape == "triangle":
		c.Fill(pen, corner(0, -1.3), corner(1.2, 0.9), corner(-1.2, 0.9))
	case pen.Shape == "diamond":
		c.Fill(pen, corner(0, -1.3), corner(1.3, 0), corner(0, 1.3), corner(-1.3, 0))
	case pen.Shape == "ring":
		fmt.Fprintf(&c.body, `<circle cx="%.1f" cy="%.1f" r="%.1f" fill="none" stroke="%s" stroke-width="1.5"/>`+"\n",
			at.X, at.Y, pen.Size, pen.Colour)
	default:
		fmt.Fprintf(&c.body, `<circle cx="%.1f" cy="%.1f" r="%.1f" fill="%s" opacity="%.2f"/>`+"\n",
			at.X, at.Y, pen.Size, pen.Colour, 1-pen.Fade)
	}
}

// The ways in which text is set.
const (
	Left    = ``
	Centre  = `text-anchor="middle"`
	Right   = `text-anchor="end"`
	Heading = `font-size="16" font-weight="600"`
	Upright = `text-anchor="middle" transform="rotate(-90)"`
)

// CharWidth is about that of a character, for laying text out.
const CharWidth = 6.8

// Text writes a line whose middle is at the point's height.
func (c *Canvas) Text(colour, setting string, at Point, text string) {
	if setting == Upright {
		at = Point{-at.Y, at.X}
	}
	fmt.Fprintf(&c.body, `<text x="%.1f" y="%.1f" fill="%s" %s>`, at.X, at.Y+4, colour, setting)
	_ = xml.EscapeText(&c.body, []byte(text)) // a Builder takes all
	c.body.WriteString("</text>\n")
}

// Write writes the file, on a white ground.
func (c *Canvas) Write(w io.Writer, width, height float64) error {
	const file = `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" ` +
		`font-family="system-ui, sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`
	_, err := fmt.Fprintf(w, file, width, height, &c.body)
	return err
}
