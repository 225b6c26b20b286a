// Command image adds our propeller to one of Flyte's images as one more layer. The Makefile calls it.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type options struct{ chart, base, propeller, arch, version, image, archive string }

func main() {
	var o options
	flag.StringVar(&o.chart, "chart", "", "flyte-core or flyte-binary")
	flag.StringVar(&o.base, "base", "", "Flyte's image for that chart, or docker-archive:FILE")
	flag.StringVar(&o.propeller, "propeller", "", "the program to add")
	flag.StringVar(&o.arch, "arch", "", "the architecture that it was built for")
	flag.StringVar(&o.version, "version", "", "its version")
	flag.StringVar(&o.image, "image", "", "the new image, as REPO:TAG")
	flag.StringVar(&o.archive, "archive", "", "a file to write, in place of pushing")
	flag.Parse()
	if err := o.run(); err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}

func (o options) run() error {
	base, err := o.load()
	if err != nil {
		return fmt.Errorf("cannot read the base image %s; set BASE to a copy that you can reach: %w", o.base, err)
	}
	image, err := o.extend(base)
	switch {
	case err != nil:
		return err
	case o.archive != "":
		return crane.Save(image, o.image, o.archive)
	default:
		return crane.Push(image, o.image)
	}
}

func (o options) load() (v1.Image, error) {
	if file, isArchive := strings.CutPrefix(o.base, "docker-archive:"); isArchive {
		return crane.Load(file)
	}
	return crane.Pull(o.base, crane.WithPlatform(&v1.Platform{OS: "linux", Architecture: o.arch}))
}

func (o options) extend(base v1.Image) (v1.Image, error) {
	file, err := base.ConfigFile()
	if err != nil {
		return nil, err
	}
	config, target := *file.Config.DeepCopy(), "/bin/flytepropeller"
	flyte := slices.IndexFunc(config.Entrypoint, func(word string) bool { return path.Base(word) == "flyte" })
	switch {
	case file.Architecture != o.arch:
		return nil, fmt.Errorf("%s is for %s, and GOARCH is %s", o.base, file.Architecture, o.arch)
	case o.chart == "flyte-binary" && flyte >= 0:
		target = "/usr/local/bin/flytepropeller"
		config.Entrypoint[flyte] = target
	case o.chart != "flyte-core" || !slices.Contains(config.Cmd, "flytepropeller"):
		return nil, fmt.Errorf("%s is not Flyte's image for the chart %q; CHART is flyte-core or flyte-binary", o.base,
			o.chart)
	}
	layer, err := o.layer(base, target)
	if err != nil {
		return nil, err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return nil, err
	}
	if config.Labels == nil {
		config.Labels = map[string]string{}
	}
	config.Labels["org.opencontainers.image.version"] = o.version
	return mutate.Config(image, config)
}

// layer has the base's kind of media type, since some runtimes refuse a mix.
func (o options) layer(base v1.Image, target string) (v1.Layer, error) {
	program, readErr := os.ReadFile(o.propeller)
	baseType, typeErr := base.MediaType()
	var files bytes.Buffer
	writer := tar.NewWriter(&files)
	headerErr := writer.WriteHeader(&tar.Header{Name: target[1:], Mode: 0o755, Size: int64(len(program))})
	_, writeErr := writer.Write(program)
	if err := cmp.Or(readErr, typeErr, headerErr, writeErr, writer.Close()); err != nil {
		return nil, err
	}
	layerType := types.DockerLayer
	if baseType == types.OCIManifestSchema1 {
		layerType = types.OCILayer
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithMediaType(layerType), tarball.WithCompressedCaching)
}
