package idl

import (
	"regexp"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

// PolicyKey carries a policy: as an annotation of a task template or an execution, or as a key in a
// task template's config.
const PolicyKey = "flyte-oom/policy"

// TaskPolicyTexts returns the two places of the task layer. The annotation merges over the config.
func TaskPolicyTexts(task *core.TaskTemplate) (config, annotation string) {
	return task.GetConfig()[PolicyKey], task.GetMetadata().GetMetadata().GetAnnotations()[PolicyKey]
}

var nodeSuffixStart = regexp.MustCompile(`(?i)\[\s*oom\s*:`)

// ParseNodeName splits "align [oom: limit=64Gi]" into the plain name and the node layer.
func ParseNodeName(name string) (plain string, policy *Policy, err error) {
	at := nodeSuffixStart.FindStringIndex(name)
	if at == nil {
		return name, nil, nil
	}
	plain = strings.TrimSpace(name[:at[0]])
	text, closed := strings.CutSuffix(strings.TrimSpace(name[at[1]:]), "]")
	if !closed {
		return plain, nil, Problems{{Detail: `the name must end with the policy, as in "align [oom: limit=64Gi]"`}}
	}
	policy, err = ParsePolicy(text)
	return plain, policy, err
}

// FormatNodeName undoes ParseNodeName.
func FormatNodeName(plain string, policy *Policy) string {
	if policy == nil {
		return plain
	}
	return strings.TrimSpace(plain + " [oom: " + FormatPolicy(policy) + "]")
}
