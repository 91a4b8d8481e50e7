package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Format is the version of the JSON documents. Adding a key does not change it.
const Format = 1

// KindOf checks that data is a document of one of the kinds, in a format that this version reads.
// The header is checked before the rest is decoded, since a newer format may give a key another type.
// An error's text follows the name of the file.
func KindOf(data []byte, kinds ...string) (string, error) {
	var header struct {
		Kind   string
		Format int
	}
	switch err := json.Unmarshal(data, &header); {
	case err != nil:
		return "", fmt.Errorf("is damaged, or is not a saved %s (it may be cut short): %w", kinds[0], err)
	case !slices.Contains(kinds, header.Kind) || header.Format < 1:
		return "", fmt.Errorf("is not a saved %s: its kind is %q and its format %d",
			kinds[0], header.Kind, header.Format)
	case header.Format > Format:
		return "", fmt.Errorf("has format %d, and this loadtest reads up to %d; %w",
			header.Format, Format, ErrNewerFormat)
	}
	return header.Kind, nil
}

// ErrNewerFormat marks a document that a later release saved.
var ErrNewerFormat = errors.New("install a newer one")

// Encode writes a JSON document for people and programs.
func Encode(w io.Writer, document any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(document)
}
