package idl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// entry is a key and its value as they were written.
type entry struct {
	key, value string
	// items is set if the value was a list. Each is taken whole, though it may hold a "|".
	items []string
}

// list returns the items of a list, or the parts of a plain value.
func (e entry) list() []string {
	if e.items != nil || e.value == "" {
		return e.items
	}
	return strings.Split(e.value, "|")
}

var (
	commentPattern   = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	structuredPrefix = regexp.MustCompile(`^(\{|\[|---|["']?[\w-]+["']?\s*:)`)
	lineEnds         = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// splitEntries reads either syntax. set is false for text with nothing in it.
func splitEntries(text string) (entries []entry, set bool, problems Problems) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, false, Problems{{Detail: "the policy is not UTF-8 text; save it as UTF-8"}}
	}
	text = lineEnds.Replace(strings.TrimPrefix(text, "\ufeff"))
	bare := strings.TrimSpace(commentPattern.ReplaceAllString(text, ""))
	switch {
	case bare == "":
		return nil, false, nil
	case structuredPrefix.MatchString(bare):
		entries, problems = splitYAML(text)
	default:
		entries, problems = splitPairs(bare)
	}
	return entries, true, problems
}

func splitPairs(text string) (entries []entry, problems Problems) {
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		key, value, found := strings.Cut(pair, "=")
		if key = unquote(key); !found || key == "" {
			problems = append(problems, Problem{
				Detail: fmt.Sprintf("%q is not key=value; write factor=2,exceptions=A|B", scalar.Shorten(pair)),
			})
			continue
		}
		entries = append(entries, entry{key: key, value: unquote(value)})
	}
	return entries, problems
}

func unquote(text string) string {
	text = strings.TrimSpace(text)
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1:last])
	}
	return text
}

// jsonOnlyEscapes takes out the escape that the YAML parser lacks.
var jsonOnlyEscapes = strings.NewReplacer(`\\`, `\\`, `\/`, `/`)

func splitYAML(text string) (entries []entry, problems Problems) {
	if json.Valid([]byte(text)) {
		text = jsonOnlyEscapes.Replace(text)
	}
	var document, another yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\t", "  ")))
	if err := decoder.Decode(&document); err != nil {
		return nil, Problems{{Detail: fmt.Sprintf("the policy is not valid JSON or YAML: %q", scalar.Shorten(err.Error()))}}
	}
	if err := decoder.Decode(&another); !errors.Is(err, io.EOF) && (err != nil || another.Content[0].Tag != "!!null") {
		return nil, Problems{{Detail: "more text follows the policy; keep one JSON or YAML document"}}
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, Problems{{Detail: "a JSON or YAML policy must be a mapping, such as {factor: 2}"}}
	}
	for i := 0; i+1 < len(root.Content); i += 2 {
		key := root.Content[i].Value
		value, ok := yamlEntry(key, root.Content[i+1])
		if !ok {
			problems = append(problems,
				Problem{key, "...", "must be a plain value; only " + strings.Join(listKeys(), ", ") + " take a list"})
			continue
		}
		entries = append(entries, value)
	}
	return entries, problems
}

func yamlEntry(key string, node *yaml.Node) (entry, bool) {
	if node.Kind != yaml.SequenceNode || !slices.Contains(listKeys(), scalar.NormalKey(key)) {
		value, ok := yamlScalar(node)
		return entry{key: key, value: value}, ok
	}
	items := []string{}
	for _, child := range node.Content {
		item, ok := yamlScalar(child)
		if !ok {
			return entry{}, false
		}
		items = append(items, item)
	}
	return entry{key, strings.Join(items, "|"), items}, true
}

func yamlScalar(node *yaml.Node) (string, bool) {
	if node.Tag == "!!null" {
		return "", true
	}
	return strings.TrimSpace(node.Value), node.Kind == yaml.ScalarNode
}
