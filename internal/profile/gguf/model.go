package gguf

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
)

// serviceStores are where Ollama keeps models when it runs as a Linux service.
var serviceStores = []string{"/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models", "/var/lib/ollama"}

// findModel turns a path, or the name of an installed Ollama model, into the absolute path of a GGUF file.
func findModel(name string, getenv func(string) string) (path string, err error) {
	path = name
	if !isFile(name) {
		if path, err = ollamaModel(name, getenv); err != nil {
			return "", err
		}
	}
	f, err := profile.OpenFile(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	const headerBytes = 24 // GGUF's magic, version and two counts
	head, _ := io.ReadAll(io.LimitReader(f, headerBytes))
	switch {
	case strings.HasPrefix(string(head), "version https://git-lfs"):
		return "", fmt.Errorf("%s is a Git LFS pointer, not the model; run git lfs pull", name)
	case !strings.HasPrefix(string(head), "GGUF"):
		return "", fmt.Errorf("%s is not a GGUF file; a trace goes after --trace, "+
			"and a PyTorch model is profiled with python -m loadtest_torch", name)
	case len(head) < headerBytes:
		return "", fmt.Errorf("%s is cut short; download it again", name)
	}
	return filepath.Abs(path)
}

// shortName drops the parts of an Ollama name that go without saying.
func shortName(name string) string {
	name = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(name), "registry.ollama.ai/"), "library/")
	return strings.TrimSuffix(name, ":latest")
}

// ollamaModel reads Ollama's store, in which manifests/HOST/NAMESPACE/MODEL/TAG lists the blobs of a model.
func ollamaModel(name string, getenv func(string) string) (string, error) {
	stores := append([]string{filepath.Join(getenv("HOME"), ".ollama", "models")}, serviceStores...)
	store := getenv("OLLAMA_MODELS")
	if store != "" {
		stores = []string{store}
	}
	installed := map[string]bool{}
	for _, store := range stores {
		manifests, _ := fs.Glob(os.DirFS(filepath.Join(store, "manifests")), "*/*/*/*")
		for _, manifest := range manifests {
			slash := strings.LastIndex(manifest, "/")
			short := shortName(manifest[:slash] + ":" + manifest[slash+1:])
			installed[short] = true
			if short == shortName(name) {
				return modelBlob(store, filepath.Join(store, "manifests", manifest))
			}
		}
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return "", fmt.Errorf(
			"%q is a folder; name a GGUF file, or profile a PyTorch model with python -m loadtest_torch", name)
	}
	if len(installed) == 0 {
		return "", fmt.Errorf("there is no file %q, and no Ollama model in %s; check the path, or set OLLAMA_MODELS",
			name, stores[0])
	}
	names := strings.Join(slices.Sorted(maps.Keys(installed)), ", ")
	return "", fmt.Errorf("%q is neither a file nor an installed Ollama model; Ollama has %s",
		name, human.Cut(names, 400))
}

var digest = regexp.MustCompile(`^sha256[:-]([0-9a-fA-F]{64})$`)

func modelBlob(store, path string) (string, error) {
	var manifest struct {
		Layers []struct{ MediaType, Digest string }
	}
	data, err := disk.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read Ollama's manifest %s: %w; pull the model again", path, err)
	}
	for _, layer := range manifest.Layers {
		m := digest.FindStringSubmatch(layer.Digest)
		if m != nil && layer.MediaType == "application/vnd.ollama.image.model" {
			return filepath.Join(store, "blobs", "sha256-"+m[1]), nil
		}
	}
	return "", fmt.Errorf("the Ollama model at %s has no GGUF weights on this machine; name one that runs locally",
		path)
}
