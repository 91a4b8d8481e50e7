package rows

import (
	"encoding/base64"
	"time"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/parquet-go/parquet-go"
)

// The places of fields in the tables of Arrow's Message.fbs and Schema.fbs.
const (
	messageHeader = 2
	schemaFields  = 1
	fieldName     = 0
	fieldTypeID   = 2
	fieldType     = 3
	durationUnit  = 0
)

// arrowDuration is the id of that type, and arrowUnits are its units, of which the default is the second in the list.
const arrowDuration = 18

var arrowUnits = []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}

// durationColumns gives the unit of each top column of durations. Parquet has no such type: pandas, Polars and
// pyarrow write bare integers, and keep the unit in an Arrow schema among the file's metadata.
// It panics if that schema is damaged.
func durationColumns(file *parquet.File) map[string]time.Duration {
	encoded, _ := file.Lookup("ARROW:schema")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 {
		return nil
	}
	if flatbuffers.GetInt32(data) == -1 { // all but the first writers put this mark before the length
		data = data[flatbuffers.SizeInt32:]
	}
	data = data[flatbuffers.SizeInt32:]
	slot := func(place int) flatbuffers.VOffsetT {
		return flatbuffers.VOffsetT((flatbuffers.VtableMetadataFields + place) * flatbuffers.SizeVOffsetT)
	}
	offset := func(t flatbuffers.Table, place int) flatbuffers.UOffsetT {
		return flatbuffers.UOffsetT(t.Offset(slot(place)))
	}
	tableAt := func(at flatbuffers.UOffsetT) flatbuffers.Table {
		return flatbuffers.Table{Bytes: data, Pos: at + flatbuffers.GetUOffsetT(data[at:])}
	}

	message := tableAt(0)
	schema := tableAt(message.Pos + offset(message, messageHeader))
	fields := offset(schema, schemaFields)
	units := map[string]time.Duration{}
	for i := range schema.VectorLen(fields) {
		field := tableAt(schema.Vector(fields) + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT))
		if field.GetByteSlot(slot(fieldTypeID), 0) == arrowDuration {
			duration := tableAt(field.Pos + offset(field, fieldType))
			name := field.String(field.Pos + offset(field, fieldName))
			units[name] = arrowUnits[duration.GetInt16Slot(slot(durationUnit), 1)]
		}
	}
	return units
}
