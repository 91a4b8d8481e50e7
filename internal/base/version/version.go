// Package version tells which build of loadtest this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

const module = "github.com/loadtest/loadtest"

// String is the tag or the commit that the Go tool stamped in, else "devel".
// In another program that imports loadtest, it is the version that the program requires.
func String() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				built = strings.Trim(m.Version, "()")
			}
		}
	}
	return cmp.Or(built, "devel")
}
