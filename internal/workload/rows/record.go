package rows

import (
	"encoding/base64"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"
	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// record writes a Parquet row as JSON, so that every layout is read as it is from a JSON file.
//
// Parquet keeps only the leaves of a nested row. A value's definition level says how much of the path to it
// is there, and its repetition level says which list it goes on with. The library's own reconstruction
// makes Go maps, which lose the order of members, and a tool's schema reaches the model in that order.
type record struct {
	values [][]parquet.Value // of each leaf, still to be written
	json   []byte
	// durations has the unit of each top column that holds them.
	durations map[string]time.Duration
}

func (r *record) reset(row parquet.Row) {
	r.json = make([]byte, 0, min(len(r.json), 4096))
	row.Range(func(leaf int, values []parquet.Value) bool {
		r.values[leaf] = values
		return true
	})
}

// ahead returns the values of a column's first leaf, whose levels stand for the whole column.
func (r *record) ahead(c *parquet.Column) []parquet.Value {
	for !c.Leaf() {
		c = c.Columns()[0]
	}
	return r.values[c.Index()]
}

// present reports whether the column has a value here. If not, it passes over the nulls that say so.
func (r *record) present(c *parquet.Column) bool {
	if r.ahead(c)[0].DefinitionLevel() >= c.MaxDefinitionLevel() {
		return true
	}
	r.skip(c)
	return false
}

func (r *record) skip(c *parquet.Column) {
	if c.Leaf() {
		r.values[c.Index()] = r.values[c.Index()][1:]
	}
	for _, child := range c.Columns() {
		r.skip(child)
	}
}

// field writes a column, unless it is null.
func (r *record) field(c *parquet.Column) (written bool) {
	if c.Repeated() {
		r.repeat(c, "[]", func() { r.orNull(r.value(c)) })
		return true
	}
	return r.present(c) && r.value(c)
}

func (r *record) orNull(written bool) {
	if !written {
		r.json = append(r.json, "null"...)
	}
}

func (r *record) repeat(c *parquet.Column, brackets string, item func()) {
	r.json = append(r.json, brackets[0])
	for more := r.present(c); more; {
		item()
		rest := r.ahead(c)
		more = len(rest) > 0 && rest[0].RepetitionLevel() == c.MaxRepetitionLevel()
		if more {
			r.json = append(r.json, ',')
		}
	}
	r.json = append(r.json, brackets[1])
}

func (r *record) value(c *parquet.Column) (written bool) {
	if c.Leaf() {
		v := r.ahead(c)[0]
		r.skip(c)
		return len(r.json) <= maxRow && r.leaf(c, v)
	}
	inner := c.Columns()[0]
	wraps := len(c.Columns()) == 1 && inner.Repeated()
	members := inner.Columns()
	switch name := inner.Name(); {
	case wraps && len(members) == 1 && (name == "list" || name == "bag"):
		r.repeat(inner, "[]", func() { r.orNull(r.field(members[0])) })
	case wraps && (name == "array" || strings.HasSuffix(name, "_tuple")): // a list as older writers made it
		r.field(inner)
	case wraps && len(members) == 2 && members[0].Leaf() && (name == "key_value" || name == "map"):
		r.repeat(inner, "{}", func() {
			r.text(r.ahead(members[0])[0].String())
			r.skip(members[0])
			r.json = append(r.json, ':')
			r.orNull(r.field(members[1]))
		})
	default:
		r.object(c)
	}
	return true
}

func (r *record) object(c *parquet.Column) {
	r.json = append(r.json, '{')
	first := len(r.json)
	for _, member := range c.Columns() {
		before := len(r.json)
		if before > first {
			r.json = append(r.json, ',')
		}
		r.text(member.Name())
		r.json = append(r.json, ':')
		if !r.field(member) {
			r.json = r.json[:before]
		}
	}
	r.json = append(r.json, '}')
}

func (r *record) text(s string) {
	w := jx.Writer{Buf: r.json}
	w.Str(s)
	r.json = w.Buf
}

func (r *record) time(t time.Time) { r.text(t.UTC().Format("2006-01-02 15:04:05.999999999")) }

const secondsPerDay = 24 * 60 * 60

// typed writes a value whose type says more than its bits do. A length of time is written with its unit, as in 1.5s.
func (r *record) typed(c *parquet.Column, v parquet.Value) (written bool) {
	unit := r.durations[c.Name()]
	if unit > 0 && c.Depth() == 1 {
		r.text((time.Duration(v.Int64()) * unit).String())
		return true
	}
	logical := c.Type().LogicalType()
	if logical == nil {
		return false
	}
	switch t := logical.Value.(type) {
	case *format.TimestampType:
		r.time(time.Unix(0, v.Int64()*int64(t.Unit.Value.Duration())))
	case *format.DateType:
		r.time(time.Unix(int64(v.Int32())*secondsPerDay, 0))
	case *format.TimeType:
		r.text((time.Duration(unscaled(v).Int64()) * t.Unit.Value.Duration()).String())
	case *format.DecimalType:
		r.json = append(r.json, unscaled(v).String()+"e"+strconv.Itoa(-int(t.Scale))...)
	case *format.IntType:
		if t.IsSigned {
			return false
		}
		r.json = strconv.AppendUint(r.json, v.Uint64()&(math.MaxUint64>>(64-t.BitWidth)), 10)
	default:
		return false
	}
	return true
}

func (r *record) leaf(c *parquet.Column, v parquet.Value) (written bool) {
	if r.typed(c, v) {
		return true
	}
	switch v.Kind() {
	case parquet.Boolean:
		r.json = strconv.AppendBool(r.json, v.Boolean())
	case parquet.Int32:
		r.json = strconv.AppendInt(r.json, int64(v.Int32()), 10)
	case parquet.Int64:
		r.json = strconv.AppendInt(r.json, v.Int64(), 10)
	case parquet.Int96: // Spark's time: the nanoseconds of a Julian day, then that day
		const julianDayOf1970 = 2440588
		parts := v.Int96()
		r.time(time.Unix((int64(parts[2])-julianDayOf1970)*secondsPerDay, int64(parts[1])<<32|int64(parts[0])))
	case parquet.Float:
		return r.float(float64(v.Float()), 32)
	case parquet.Double:
		return r.float(v.Double(), 64)
	default:
		r.bytes(v.ByteArray(), c.Type().LogicalType() != nil)
	}
	return true
}

// float takes NaN for null, as pandas does.
func (r *record) float(v float64, bits int) (written bool) {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return false
	}
	r.json = strconv.AppendFloat(r.json, v, 'f', -1, bits)
	return true
}

// bytes writes what is not text, such as an image, as a data URL. Older writers do not mark their text as such.
func (r *record) bytes(data []byte, isMarked bool) {
	data = data[:min(len(data), maxRow+1)] // enough to have the row refused
	if utf8.Valid(data) && (isMarked || !slices.Contains(data, 0)) {
		r.text(string(data))
	} else {
		r.text(DataURL(data))
	}
}

// DataURL names the type of the data, as told by their first bytes.
func DataURL(data []byte) string {
	mime, _, _ := strings.Cut(mimetype.Detect(data).String(), ";")
	return "data:" + mime + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// unscaled reads the digits of a decimal, which may be a big-endian two's complement number.
func unscaled(v parquet.Value) *big.Int {
	switch v.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(v.Int32()))
	case parquet.Int64:
		return big.NewInt(v.Int64())
	}
	data := v.ByteArray()
	n := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n
}
