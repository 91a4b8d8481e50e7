package rows

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// maxWorkbook limits the unpacked size of an xlsx file, which is held in memory.
const maxWorkbook = 128 << 20

// sheet reads the rows of a worksheet twice over. A number is exact only as stored,
// and a date is told from a number only as shown.
type sheet struct {
	stored, shown *excelize.Rows
	name          string
	columns       columns
	number        int        // of the last row taken
	titles        int        // rows with text above the header
	ahead         [][]string // read while looking for the header
}

// Cache keeps a workbook unpacked, since a run may go through a short one many times a second.
type Cache struct {
	path string
	book *excelize.File
}

// openWorkbook reads the first visible sheet that has a header.
func (r *Reader) openWorkbook(cache *Cache) error {
	path, book := r.path, cache.book
	if cache.path != path {
		book = nil
		if err := checkArchive(path); err != nil {
			return err
		}
	}
	// The library cannot be interrupted, so it is left to finish by itself. It holds only memory.
	var s *sheet
	var others []string
	done := make(chan error, 1)
	go func() {
		done <- recovered(func() (err error) {
			if book == nil {
				// With both limits equal, nothing is unpacked to disk, and so there is nothing to close.
				limits := excelize.Options{UnzipSizeLimit: maxWorkbook, UnzipXMLSizeLimit: maxWorkbook}
				book, err = excelize.OpenFile(path, limits)
			}
			if err == nil {
				s, others, err = findSheet(book, r.options.Known)
			}
			return err
		})
	}()
	select {
	case <-r.ctx.Done():
		return r.ctx.Err()
	case err := <-done:
		if _, ok := errors.AsType[*UnknownHeader](err); ok {
			return Place{Path: path, Line: 1}.Wrap(err)
		} else if err != nil {
			return fmt.Errorf("%s is a zip archive, but no Excel workbook that can be read (%w); "+
				"unpack it, or save it again as xlsx or CSV", path, err)
		}
	}
	*cache = Cache{path, book}
	r.Sheet, r.OtherSheets, r.start = s.name, others, s.number
	r.Skipped += s.titles
	r.next = func() (row Row, err error) {
		err = recovered(func() error {
			row, err = r.sheetRow(s)
			return err
		})
		return row, err
	}
	return r.Wrap(Row(s.columns).checkUnique())
}

func checkArchive(path string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return fmt.Errorf("%s is a zip archive or an Excel workbook that is damaged or cut short; fetch it again", path)
	}
	defer func() { _ = archive.Close() }()
	var size uint64
	for _, f := range archive.File {
		size += min(f.UncompressedSize64, maxWorkbook+1) // archive/zip holds a file to the size that it declares
	}
	if size > maxWorkbook {
		return fmt.Errorf("%s expands past the limit of %d MB for a workbook; save it as CSV, which may have any size",
			path, maxWorkbook>>20)
	}
	return nil
}

func findSheet(book *excelize.File, known func(string) bool) (found *sheet, others []string, err error) {
	var widest []string
	for _, name := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(name); !visible {
			continue
		}
		s := &sheet{name: name}
		if err := s.open(book); err != nil {
			return nil, nil, err
		}
		for _, cells := range s.ahead {
			if len(cells) > len(widest) {
				widest = cells
			}
		}
		if found == nil && s.findHeader(known) {
			found = s
		} else if slices.ContainsFunc(s.ahead, func(cells []string) bool { return !allEmpty(cells) }) {
			others = append(others, name)
		}
	}
	switch {
	case found != nil:
		return found, others, nil
	case widest == nil:
		return nil, nil, errors.New("it has no sheet with rows")
	}
	return nil, nil, &UnknownHeader{widest}
}

func (s *sheet) open(book *excelize.File) (err error) {
	s.stored, err = book.Rows(s.name)
	if err != nil {
		return err
	}
	s.shown, err = book.Rows(s.name)
	if err != nil {
		return err
	}
	for range headerWithin {
		cells, err := s.read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		s.ahead = append(s.ahead, cells)
	}
	return nil
}

// findHeader prefers a row of several names, since a single word may be a title.
func (s *sheet) findHeader(known func(string) bool) bool {
	at := -1
	for i, cells := range s.ahead {
		names := slices.DeleteFunc(slices.Clone(cells), isEmpty)
		if !slices.ContainsFunc(names, func(name string) bool { return known(Key(name)) }) || !areNames(names) {
			continue
		}
		if len(names) > 1 {
			at = i
			break
		} else if at < 0 {
			at = i
		}
	}
	if at < 0 {
		return false
	}
	for _, cells := range s.ahead[:at] {
		if !allEmpty(cells) {
			s.titles++
		}
	}
	s.columns, s.ahead, s.number = newColumns(s.ahead[at]), s.ahead[at+1:], at+1
	return true
}

func (r *Reader) sheetRow(s *sheet) (_ Row, err error) {
	for r.ctx.Err() == nil {
		var cells []string
		s.number++
		r.start = s.number
		if len(s.ahead) > 0 {
			cells, s.ahead = s.ahead[0], s.ahead[1:]
		} else {
			cells, err = s.read()
		}
		if err != nil {
			return nil, err
		}
		if s.columns.passOver(cells) {
			continue
		}
		for len(s.columns) < len(cells) { // notes beside the table
			s.columns = append(s.columns, Field{Name: fmt.Sprint("column ", len(s.columns)+1)})
		}
		size := 0
		for _, cell := range cells {
			size += len(cell) + 1
		}
		if size > maxRow {
			return nil, errRowTooLarge
		}
		r.size += int64(size)
		s.columns.learnCommas(cells)
		return s.columns.fill(cells), nil
	}
	return nil, r.ctx.Err()
}

func (s *sheet) read() ([]string, error) {
	if !s.stored.Next() || !s.shown.Next() {
		return nil, cmp.Or(s.stored.Error(), io.EOF)
	}
	cells, storedErr := s.stored.Columns(excelize.Options{RawCellValue: true})
	shown, shownErr := s.shown.Columns()
	for i := range min(len(cells), len(shown)) {
		cells[i] = cellText(cells[i], shown[i])
	}
	return cells, cmp.Or(storedErr, shownErr)
}

// cellText writes a time in full, whatever the sheet shows of it. Excel counts days, to the millisecond.
func cellText(stored, shown string) string {
	if shown == "TRUE" || shown == "FALSE" {
		return shown
	}
	days, err := strconv.ParseFloat(stored, 64)
	isTime := strings.Contains(shown, ":") || strings.Count(shown, "/") == 2 || strings.Count(shown, "-") == 2
	const lastDay = 100_000 // in 2173
	if err != nil || !isTime || days < 0 || days > lastDay {
		return stored
	}
	dayZero := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	ms := math.Round(days * float64(24*time.Hour/time.Millisecond))
	return dayZero.Add(time.Duration(ms) * time.Millisecond).Format("2006-01-02 15:04:05.999")
}
