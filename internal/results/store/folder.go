package store

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
)

// The files of saved results. A sweep's and a comparison's are beside the folders of their runs. All three have a page.
const (
	RunFile        = "run.json"
	RecordsFile    = "requests.jsonl"
	SweepFile      = "sweep.json"
	ComparisonFile = "compare.json"
	PageFile       = "report.html"
)

// owners says what a folder holds, by a file in it.
var owners = map[string]string{RunFile: "run", RecordsFile: "run", SweepFile: "sweep", ComparisonFile: "comparison"}

// FileName makes a label safe as part of a path.
func FileName(label string) string {
	name := []rune(strings.Trim(regexp.MustCompile(`[^\pL\pN._-]+`).ReplaceAllString(label, "-"), ".-"))
	return cmp.Or(string(name[:min(len(name), 50)]), "run")
}

// DefaultName is results/LABEL-TIME.
func DefaultName(label string) string { return nameAt(label, time.Now()) }

func nameAt(label string, at time.Time) string {
	return filepath.Join("results", FileName(label)+at.Format("-20060102-150405"))
}

// CheckFree returns an error if another command is writing in the folder, or it already holds results.
func CheckFree(dir string) error { return cmp.Or(disk.CheckIdle(dir), CheckUnused(dir)) }

// CheckUnused is CheckFree for a folder that this command holds.
func CheckUnused(dir string) error {
	for name, owner := range owners {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return exit.Errorf(exit.Usage, "%q already holds a %s, which is never overwritten; "+
				"give --out a new folder", dir, owner)
		}
	}
	return disk.Spare(filepath.Join(dir, PageFile))
}

// Claim takes dir for new results or, if that is empty, a new folder that is named after fallback.
func Claim(dir, fallback string) (*disk.Folder, error) {
	if dir == "" {
		return disk.ClaimNew(fallback)
	}
	folder, err := disk.Claim(dir)
	if err != nil {
		return nil, err
	}
	if err := CheckUnused(dir); err != nil {
		folder.Release()
		return nil, err
	}
	return folder, nil
}

// WriteFile replaces a file atomically.
func WriteFile(path string, write func(io.Writer) error) error { return disk.Replace(path, write) }

// NewName returns a folder under results.
func NewName(label string, at time.Time) string { return nameAt(label, at) }
