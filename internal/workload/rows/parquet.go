package rows

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// The limits of a Parquet file. A page is the piece of a column that is unpacked at once.
const (
	maxPage      = 256 << 20
	maxRowValues = 4 << 20
)

var (
	errRowTooLarge = errors.New("the row is over the limit of 32 MB; shorten it or remove it")
	errPageSize    = fmt.Errorf("a page of the Parquet file expands past the limit of %d MB; "+
		"write it again with smaller row groups", maxPage>>20)
)

// recovered turns a library's panic on a damaged file into an error.
func recovered(read func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("its data cannot be decoded: %v", p)
		}
	}()
	return read()
}

// limitedCodec refuses a page before it is unpacked. The library hands it a buffer of the size that the page declares.
type limitedCodec struct{ compress.Codec }

func (c limitedCodec) Decode(dst, src []byte) ([]byte, error) {
	if len(dst) > maxPage {
		return nil, errPageSize
	}
	return c.Codec.Decode(dst, src)
}

// parquetRows holds one page of each column at a time.
type parquetRows struct {
	*Reader
	root   *parquet.Column
	keys   []string
	groups []parquet.RowGroup // still to be read
	rows   parquet.Rows
	batch  [1]parquet.Row
	record record
}

func (r *Reader) openParquet(file *os.File) error {
	codecs := []compress.Codec{&parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw}
	for i, codec := range codecs {
		codecs[i] = limitedCodec{codec}
	}
	var f *parquet.File
	var durations map[string]time.Duration
	err := recovered(func() error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		f, err = parquet.OpenFile(file, info.Size(),
			parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.FileCompressionCodecs(codecs...))
		if err == nil {
			durations = durationColumns(f)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s is a Parquet file that is damaged or cut short (%w); fetch it again", r.path, err)
	}
	for _, group := range f.Metadata().RowGroups {
		for _, column := range group.Columns {
			if column.MetaData.NumValues/max(1, group.NumRows) > maxRowValues {
				return fmt.Errorf("%s has rows that expand past the limit of 4 million values; shorten their lists",
					r.path)
			}
		}
	}
	p := &parquetRows{Reader: r, root: f.Root(), groups: f.RowGroups()}
	var names Row
	for _, column := range p.root.Columns() {
		p.keys = append(p.keys, Key(column.Name()))
		names = append(names, Field{Name: column.Name(), Key: Key(column.Name())})
	}
	p.record.values = make([][]parquet.Value, len(f.Schema().Columns()))
	p.record.durations = durations
	r.next = p.next
	return Place{Path: r.path, Line: 1}.Wrap(names.checkUnique())
}

func (p *parquetRows) next() (row Row, err error) {
	// Rows of nulls take no space in the file, so there could be any number of them.
	for empty := 0; len(row) == 0; empty++ {
		if empty > maxRowValues {
			return nil, errors.New("the limit of 4 million empty rows in a row was passed; remove them")
		}
		if err := p.ctx.Err(); err != nil {
			return nil, err
		}
		p.start++
		err = recovered(func() error {
			row, err = p.read()
			return err
		})
		switch {
		case err == nil:
		case err == io.EOF, errors.Is(err, errRowTooLarge): //nolint:errorlint // a wrapped one is a file cut short
			return nil, err
		case errors.Is(err, errPageSize):
			return nil, errPageSize
		default:
			return nil, fmt.Errorf("the Parquet file is damaged (%w); fetch it again", err)
		}
	}
	return row, nil
}

func (p *parquetRows) read() (Row, error) {
	for {
		if p.rows == nil {
			if len(p.groups) == 0 {
				return nil, io.EOF
			}
			p.rows, p.groups = p.groups[0].Rows(), p.groups[1:]
		}
		n, err := p.rows.ReadRows(p.batch[:])
		if n > 0 {
			return p.assemble(p.batch[0])
		} else if err != nil && err != io.EOF { //nolint:errorlint // as above
			return nil, err
		}
		_ = p.rows.Close() // it only gives back buffers
		p.rows = nil
	}
}

// assemble leaves out nulls, which is how Parquet writes a field that a row does not have.
func (p *parquetRows) assemble(values parquet.Row) (Row, error) {
	p.record.reset(values)
	row := make(Row, 0, len(p.keys))
	for i, column := range p.root.Columns() {
		from := len(p.record.json)
		if p.record.field(column) {
			row = append(row, Field{Name: column.Name(), Key: p.keys[i], Value: Value{raw: p.record.json[from:]}})
			p.size += int64(len(column.Name()))
		}
	}
	p.size += int64(len(p.record.json))
	if len(p.record.json) > maxRow {
		return nil, errRowTooLarge
	}
	return row, nil
}
