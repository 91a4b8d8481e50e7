package workload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"time"
)

// digest sums up the first rows of a file.
type digest struct {
	hash.Hash
	rows int
}

func newDigest() *digest { return &digest{Hash: sha256.New()} }

func (d *digest) add(at time.Duration, e entry) {
	d.rows++
	if d.rows > 1000 {
		return
	}
	for _, t := range e.turns {
		_, _ = fmt.Fprintln(d, at, t.prompt, t.output)
		for _, m := range t.messages {
			_, _ = fmt.Fprintf(d, "%s %q\n", m.Role, m.Content)
		}
		if e.detailed {
			d.addDetails(t)
		}
	}
}

// addDetails is kept from rows that never needed it, since saved runs are compared by their digests.
func (d *digest) addDetails(t entryTurn) {
	details := []any{t.fields, t.model, t.blocks}
	for _, m := range t.messages {
		details = append(details, m.Whole)
	}
	// Decoding it again drops the order of members and the spelling of escapes. It all came from JSON, so nothing fails.
	data, _ := json.Marshal(details)
	var plain any
	_ = json.Unmarshal(data, &plain)
	_ = json.NewEncoder(d).Encode(plain)
}

func (d *digest) String() string { return hex.EncodeToString(d.Sum(nil)[:6]) }
