package values

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// path leads to a value through mappings, by a string, and through lists, by an int.
type path []any

func pathOf(dotted string) (p path) {
	for key := range strings.SplitSeq(dotted, ".") {
		p = append(p, key)
	}
	return p
}

func (p path) to(steps ...any) path { return slices.Concat(p, steps) }

func (p path) String() string {
	var text string
	for _, step := range p {
		if key, isKey := step.(string); isKey {
			text += "." + key
		} else {
			text += fmt.Sprintf("[%d]", step)
		}
	}
	return strings.TrimPrefix(text, ".")
}

// tree is a YAML document.
type tree map[string]any

// find returns a value, or nil, and its path as the site has spelt it. Flyte ignores the case of its keys.
func (t tree) find(p path) (value any, spelt path) {
	value, spelt = map[string]any(t), slices.Clone(p)
	for i, step := range p {
		if index, isIndex := step.(int); isIndex {
			value = value.([]any)[index]
			continue
		}
		mapping, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			if scalar.NormalKey(key) == scalar.NormalKey(step.(string)) {
				spelt[i] = key
			}
		}
		value = mapping[spelt[i].(string)]
	}
	return value, spelt
}

func (t tree) get(dotted string) any {
	value, _ := t.find(pathOf(dotted))
	return value
}

// put makes the mappings that are missing on the way. The path must end in a key.
func (t tree) put(p path, value any) {
	var parent any = map[string]any(t)
	for i, step := range p[:len(p)-1] {
		if index, isIndex := step.(int); isIndex {
			parent = parent.([]any)[index]
			continue
		}
		mapping := parent.(map[string]any)
		if _, isKey := p[i+1].(string); isKey {
			if _, isMapping := mapping[step.(string)].(map[string]any); !isMapping {
				mapping[step.(string)] = map[string]any{}
			}
		}
		parent = mapping[step.(string)]
	}
	parent.(map[string]any)[p[len(p)-1].(string)] = value
}

// walk visits each value at or under a path, parents first.
func walk(p path, value any, visit func(path, any)) {
	visit(p, value)
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			walk(p.to(i), item, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walk(p.to(key), value[key], visit)
		}
	}
}
