package gguf

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/exit"
)

// systemFolders are patterns for where package managers put libllama.
var systemFolders = []string{
	"/opt/homebrew/lib", "/usr/local/lib", "/usr/local/lib64", "/home/linuxbrew/.linuxbrew/lib", "/opt/local/lib",
	"/usr/lib", "/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/lib/*-linux-gnu/llama",
}

// findLibrary finds libllama in the place named, or else in the usual ones.
func findLibrary(named string, getenv func(string) string) (string, error) {
	named = cmp.Or(named, getenv("LOADTEST_LLAMA_LIB"))
	if named != "" {
		if isFile(named) {
			return filepath.Abs(named)
		}
		path := libraryUnder(named)
		if path != "" {
			return filepath.Abs(path)
		}
		return "", exit.Errorf(exit.Usage, "there is no libllama.so or libllama.dylib in %q; "+
			"--llama-lib names the folder of a llama.cpp built with shared libraries", named)
	}
	var dirs []string
	// The user's own llama.cpp is the one whose programs they run.
	for _, name := range []string{"llama-server", "llama-cli"} {
		if program, err := filepath.EvalSymlinks(findProgram(name, filepath.SplitList(getenv("PATH")))); err == nil {
			dirs = append(dirs, filepath.Dir(program), filepath.Dir(filepath.Dir(program)))
		}
	}
	for _, name := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CONDA_PREFIX"} {
		dirs = append(dirs, filepath.SplitList(getenv(name))...)
	}
	dirs = append(dirs, filepath.Join(getenv("HOME"), "llama.cpp"), filepath.Join(getenv("HOME"), ".local"))
	for _, pattern := range systemFolders {
		matches, _ := filepath.Glob(pattern)
		dirs = append(dirs, matches...)
	}
	for _, dir := range dirs {
		path := libraryUnder(dir)
		if filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", errors.New("cannot find llama.cpp's library, libllama; name its folder with --llama-lib, " +
		"or install it (brew install llama.cpp, or conda install -c conda-forge llama.cpp)")
}

// libraryUnder accepts the library's own folder, an installation's prefix or a source tree.
func libraryUnder(dir string) string {
	for _, sub := range []string{"", "lib", "lib64", "bin", "build/bin"} {
		for _, name := range []string{"libllama.so", "libllama.so.0", "libllama.dylib"} {
			path := filepath.Join(dir, sub, name)
			if isFile(path) {
				return path
			}
		}
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
