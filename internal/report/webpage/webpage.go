// Package webpage is the frame and the look that all HTML reports share: one file that works offline.
package webpage

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
)

//go:embed page.css
var look string

// Page is a report. Title and Data may hold anything; the rest must be ours.
type Page struct {
	Title string
	// Body is HTML whose foreign text is already escaped.
	Body        string
	CSS, Script string
	// Data is the JSON in the element with the id "data".
	Data any
}

// The policy lets only our own script run and nothing be fetched, in case escaping ever fails.
const frame = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-%s'">
<link rel="icon" href="data:,">
<title>%s</title>
<style>%s</style>
</head>
<body>
<main>
%s
</main>
<script type="application/json" id="data">%s</script>
<script>%s</script>
</body>
</html>
`

// Write writes the page in one piece.
func (p Page) Write(w io.Writer) error {
	data, err := json.Marshal(p.Data) // it escapes <, so no text can close the element
	if err != nil {
		return err
	}
	// A browser hashes the script after it has dropped carriage returns.
	script := bytes.ReplaceAll([]byte(p.Script), []byte("\r"), nil)
	sum := sha256.Sum256(script)
	_, err = fmt.Fprintf(w, frame, base64.StdEncoding.EncodeToString(sum[:]), html.EscapeString(p.Title), look+p.CSS, p.Body, data, script)
	return err
}
