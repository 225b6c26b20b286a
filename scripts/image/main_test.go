package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The bases are stand-ins, constructed after Flyte's Dockerfiles of v1.16.8.
func TestAnImageIsFlytesPlusOneLayer(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	propeller := filepath.Join(t.TempDir(), "propeller")
	require.NoError(t, os.WriteFile(propeller, []byte("ours"), 0o600))

	for chart, c := range map[string]struct {
		base, want v1.Config
		program    string
	}{
		"flyte-core": {
			base:    v1.Config{User: "flyte", Cmd: []string{"flytepropeller"}},
			want:    v1.Config{User: "flyte", Cmd: []string{"flytepropeller"}},
			program: "bin/flytepropeller",
		},
		"flyte-binary": {
			base:    v1.Config{Entrypoint: []string{"/usr/bin/tini", "-g", "--", "/usr/local/bin/flyte"}},
			want:    v1.Config{Entrypoint: []string{"/usr/bin/tini", "-g", "--", "/usr/local/bin/flytepropeller"}},
			program: "usr/local/bin/flytepropeller",
		},
	} {
		t.Run(chart, func(t *testing.T) {
			base, err := crane.Image(map[string][]byte{"bin/sh": []byte("shell"), c.program: []byte("stock")})
			require.NoError(t, err)
			file, err := base.ConfigFile()
			require.NoError(t, err)
			file.Architecture, file.OS, file.Config = "amd64", "linux", c.base
			base, err = mutate.ConfigFile(base, file)
			require.NoError(t, err)
			require.NoError(t, crane.Push(base, host+"/base:1"))

			o := options{
				chart: chart, base: host + "/base:1", propeller: propeller, arch: "amd64", version: "9", image: host + "/oom:9",
			}
			require.NoError(t, o.run())
			image, err := crane.Pull(o.image)
			require.NoError(t, err)
			got, err := image.ConfigFile()
			require.NoError(t, err)
			c.want.Labels = map[string]string{"org.opencontainers.image.version": "9"}
			assert.Equal(t, c.want, got.Config)
			require.Len(t, got.RootFS.DiffIDs, 2)
			assert.Equal(t, file.RootFS.DiffIDs[0], got.RootFS.DiffIDs[0])
			assert.Equal(t, map[string]string{"bin/sh": "shell", c.program: "ours"}, filesIn(t, image))

			o.arch = "arm64"
			require.ErrorContains(t, o.run(), "is for amd64")
			o.arch, o.chart = "amd64", map[string]string{"flyte-core": "flyte-binary", "flyte-binary": "flyte-core"}[chart]
			require.ErrorContains(t, o.run(), "is not Flyte's image for the chart")
		})
	}
}

func filesIn(t *testing.T, image v1.Image) map[string]string {
	files := map[string]string{}
	for entries := tar.NewReader(mutate.Extract(image)); ; {
		header, err := entries.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return files
		}
		content, err := io.ReadAll(entries)
		require.NoError(t, err)
		files[header.Name] = string(content)
	}
}
