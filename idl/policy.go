package idl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// MaxPolicyBytes is the longest policy text that ParsePolicy reads.
const MaxPolicyBytes = 16 << 10

// ParsePolicy reads "factor=2,limit=16Gi", or the same keys as JSON or YAML.
// Blank text is no layer and gives nil. The error is a Problems with every mistake.
func ParsePolicy(text string) (*Policy, error) {
	if len(text) > MaxPolicyBytes {
		return nil, Problems{{Detail: fmt.Sprintf("the policy is %d bytes long; the most is 16 KiB", len(text))}}
	}
	entries, set, problems := splitEntries(text)
	if !set {
		return nil, problems.orNil()
	}
	policy, more := fromEntries(entries)
	if problems = append(problems, more...); len(problems) > 0 {
		return nil, problems
	}
	return policy, nil
}

// FormatPolicy writes the canonical text form. That is JSON if a message holds a character that has a
// meaning in "key=value". Nil gives "".
func FormatPolicy(policy *Policy) string {
	if policy == nil {
		return ""
	}
	asJSON := slices.ContainsFunc(policy.GetMessages().GetValues(), func(text string) bool {
		return strings.ContainsAny(text, `,|#"'`)
	})
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var pairs []string
	for _, e := range toEntries(policy) {
		switch {
		case !asJSON:
			pairs = append(pairs, e.key+"="+e.value)
		case e.key == "messages":
			quoted := make([]string, len(e.items))
			for i, item := range e.items {
				quoted[i] = `"` + quote(item) + `"`
			}
			pairs = append(pairs, `"messages":[`+strings.Join(quoted, ",")+"]")
		default:
			pairs = append(pairs, `"`+e.key+`":"`+quote(e.value)+`"`)
		}
	}
	if asJSON {
		return "{" + strings.Join(pairs, ",") + "}"
	}
	return cmp.Or(strings.Join(pairs, ","), "enabled=true")
}

// ValidatePolicy holds a policy that was built in code to the rules of ParsePolicy.
func ValidatePolicy(policy *Policy) error {
	if policy == nil {
		return nil
	}
	if _, problems := fromEntries(toEntries(policy)); len(problems) > 0 {
		return problems
	}
	_, err := ParsePolicy(FormatPolicy(policy))
	return err
}

// MergePolicies merges layers key by key; a later value replaces an earlier one.
// It skips nil layers, returns nil if all are, and changes none.
func MergePolicies(layers ...*Policy) *Policy {
	var merged *Policy
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		if merged == nil {
			merged = &Policy{}
		}
		// proto.Merge would append to a list and add up the parts of a duration.
		layer.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			merged.ProtoReflect().Clear(field)
			return true
		})
		merged.Enabled = nil
		proto.Merge(merged, layer)
	}
	return merged
}

// Enabled reports whether a policy is set and not switched off.
func Enabled(policy *Policy) bool {
	return policy != nil && (policy.Enabled == nil || policy.GetEnabled())
}

// Factor returns the policy's factor or the default.
func Factor(policy *Policy) float32 {
	if factor := policy.GetFactor(); factor != 0 {
		return factor
	}
	return DefaultFactor
}

func toEntries(policy *Policy) []entry {
	var entries []entry
	for _, key := range policyKeys {
		if written, set := key.format(policy); set {
			entries = append(entries, written)
		}
	}
	return entries
}

func fromEntries(entries []entry) (*Policy, Problems) {
	var (
		policy   = &Policy{}
		problems Problems
		seen     = map[string]bool{}
		names    []string
	)
	for _, key := range policyKeys {
		names = append(names, key.name)
	}
	for _, e := range entries {
		name := scalar.NormalKey(e.key)
		index := slices.Index(names, name)
		switch {
		case index < 0:
			problems = append(problems, Problem{e.key, e.value, scalar.UnknownKey(name, names)})
		case seen[name]:
			problems = append(problems, Problem{name, e.value, "the key is set twice; keep one"})
		default:
			if err := policyKeys[index].parse(policy, e); err != nil {
				problems = append(problems, Problem{name, e.value, err.Error()})
			}
		}
		seen[name] = true
	}
	if delay, longest := policy.GetDelay().AsDuration(), policy.GetMaxDelay(); longest != nil &&
		longest.AsDuration() < delay {
		problems = append(problems, Problem{
			"max-delay", scalar.FormatDuration(longest.AsDuration()),
			"must be at least delay, which is " + scalar.FormatDuration(delay),
		})
	}
	return policy, problems
}
