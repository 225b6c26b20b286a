// Package input reads the files that people hand to the CLI.
package input

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The most MiB that a file may have. Parsing YAML takes hundreds of times a file's size in memory, and a rendered
// chart, the largest that users bring, has about 100 KiB.
const (
	MostForYAML = 1
	MostForData = 16
)

// Read returns a file, or stdin for "-". It refuses more than mostMiB without reading the rest.
func Read(path string, stdin io.Reader, mostMiB int) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, int64(mostMiB)<<20+1))
	if err != nil {
		return nil, err
	}
	if len(content) > mostMiB<<20 {
		return nil, fmt.Errorf("%s is larger than %d MiB; check that it is the right file", Name(path), mostMiB)
	}
	return content, nil
}

// Name is how a message refers to path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// Text returns UTF-8 with no byte-order mark and with \n for every line end. It also reads the UTF-16
// that PowerShell and Excel write.
func Text(content []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content); err == nil {
		content = decoded
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}
