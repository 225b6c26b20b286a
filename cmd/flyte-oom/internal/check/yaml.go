package check

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// mostValues stops a file whose aliases multiply each other.
const mostValues = 4 << 20

// nextMapping reads one document. The library's own decoding compares each key of a mapping with every
// other, which takes minutes for a large one.
func nextMapping(decoder *yaml.Decoder) (map[string]any, error) {
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	value, err := new(converter).convert(document.Content[0], 0)
	mapping, isMapping := value.(map[string]any)
	if err == nil && value != nil && !isMapping {
		err = fmt.Errorf("line %d: expected a mapping of sections, such as plugins", document.Content[0].Line)
	}
	return mapping, err
}

type converter struct{ values int }

func (c *converter) convert(node *yaml.Node, depth int) (value any, err error) {
	if c.values++; c.values > mostValues || depth > 1000 {
		return nil, errors.New("its aliases repeat too much")
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = c.convert(node.Content[i], depth+1)
		}
		return items, err
	default:
		err = node.Decode(&value)
		return value, err
	}
}

func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	mapping, lines := map[string]any{}, map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if line, repeated := lines[key.Value]; repeated {
			return nil, fmt.Errorf("line %d: mapping key %q already defined at line %d", key.Line, key.Value, line)
		}
		value, err := c.convert(node.Content[i+1], depth+1)
		if lines[key.Value] = key.Line; err != nil {
			return nil, err
		}
		if key.Tag != "!!merge" {
			mapping[key.Value] = value
			continue
		}
		for _, inherited := range mappings(value) {
			for name, item := range inherited {
				if _, own := mapping[name]; !own {
					mapping[name] = item
				}
			}
		}
	}
	return mapping, nil
}
