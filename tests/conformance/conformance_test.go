// Package conformance runs the official Gateway API suite. `cargo xtask conformance` starts it.
package conformance

import (
	"bytes"
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	options := conformance.DefaultOptions(t)
	options.ManifestFS = []fs.FS{withoutDNS{conformance.Manifests}}
	conformance.RunConformanceWithOptions(t, options)
}

// withoutDNS leaves out the DNS server among the base fixtures. Only the UDPRoute tests use it,
// and its image cannot be built from the suite's modules.
type withoutDNS struct{ fs.FS }

func (files withoutDNS) Open(name string) (fs.File, error) {
	if name != "base/manifests.yaml" {
		return files.FS.Open(name)
	}
	text, err := fs.ReadFile(files.FS, name)
	if err != nil {
		return nil, err
	}
	separator := []byte("\n---\n")
	documents := slices.DeleteFunc(bytes.Split(text, separator), func(document []byte) bool {
		return bytes.Contains(document, []byte("\n  name: coredns\n"))
	})
	return fstest.MapFS{name: {Data: bytes.Join(documents, separator)}}.Open(name)
}
