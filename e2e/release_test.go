//go:build e2e

package e2e

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, out)
	return string(out)
}

func assertStatic(t *testing.T, program string) {
	f, err := elf.Open(program)
	require.NoError(t, err)
	defer func() { _ = f.Close() }()
	assert.Nil(t, f.Section(".interp"), "%s needs a dynamic loader", program)
}

// TestRelease builds this tree as the one commit of a new repository.
func TestRelease(t *testing.T) {
	notInShort(t)
	clone, installed, unpacked := t.TempDir(), t.TempDir(), t.TempDir()
	output(t, clone, "git", "init", "--quiet")
	output(t, "..", "git", "--git-dir", filepath.Join(clone, ".git"), "--work-tree", ".", "add", "--all")
	output(t, clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--no-gpg-sign", "--message", "Test")
	output(t, clone, "git", "reset", "--quiet", "--hard")
	output(t, clone, "git", "tag", "--no-sign", "v1.99.0")
	output(t, clone, "git", "remote", "add", "origin", "https://example.invalid/owner/loadtest")
	output(t, clone, filepath.Join(tools, "goreleaser/bin/goreleaser"), "release", "--skip=publish")
	dist := filepath.Join(clone, "dist")
	assert.Equal(t, 6, strings.Count(output(t, dist, "sha256sum", "--check", "checksums.txt"), ": OK"))

	for _, system := range []string{"linux", "darwin", "windows"} {
		for _, arch := range []string{"amd64", "arm64"} {
			name, programs := "loadtest_"+system+"_"+arch, []string{"loadtest", "loadtest-gguf"}
			if system == "windows" {
				programs = []string{"loadtest.exe"}
				output(t, unpacked, filepath.Join(tools, "python/bin/python"), "-m", "zipfile", "--extract", filepath.Join(dist, name+".zip"), ".")
			} else {
				output(t, unpacked, "tar", "xf", filepath.Join(dist, name+".tar.gz"))
			}
			if system == "linux" {
				assertStatic(t, filepath.Join(unpacked, name, "loadtest"))
			}
			licences, err := os.ReadFile(filepath.Join(unpacked, name, "THIRD-PARTY-LICENSES"))
			require.NoError(t, err)
			assert.Contains(t, string(licences), "Leon Sorokin", "uPlot's author")
			for _, program := range programs {
				info, err := buildinfo.ReadFile(filepath.Join(unpacked, name, program))
				require.NoError(t, err)
				assert.Equal(t, "v1.99.0", info.Main.Version)
				assert.Contains(t, info.String(), "GOARCH="+arch+"\nbuild\tGOOS="+system)
				for _, dep := range info.Deps {
					assert.Contains(t, string(licences), dep.Path+"@"+dep.Version)
				}
			}
			for _, file := range []string{"LICENSE", "completions/loadtest.bash", "completions/_loadtest", "completions/loadtest.fish", "completions/loadtest.ps1"} {
				assert.FileExists(t, filepath.Join(unpacked, name, file))
			}
		}
	}

	// Without the tag, a build names its commit, and says when the tree had changed.
	output(t, clone, "git", "tag", "--delete", "v1.99.0")
	require.NoError(t, os.WriteFile(filepath.Join(clone, "LICENSE"), nil, 0o666))
	output(t, clone, "env", "GOBIN="+installed, "CGO_ENABLED=0", "go", "install", "-buildvcs=true", "-trimpath", "./cmd/...")
	version := strings.Fields(output(t, installed, "./loadtest", "version"))[1]
	assert.True(t, strings.HasSuffix(version, "+dirty"), version)
	assert.Contains(t, version, output(t, clone, "git", "rev-parse", "HEAD")[:12])
	assert.FileExists(t, filepath.Join(installed, "loadtest-gguf"))

	require.NoError(t, os.RemoveAll(clone))
	home := filepath.Join(unpacked, "loadtest_"+runtime.GOOS+"_"+runtime.GOARCH)
	assert.Contains(t, output(t, home, "./loadtest", "version"), "loadtest v1.99.0 ")
	output(t, home, "./loadtest", "run", "offline-batch", "--sim=quick,step=1ms", "-n", "8", "--out", "run")
	assert.FileExists(t, filepath.Join(home, "run", "report.html"))
}
