// Package placement reads what a cluster says when it will not run a pod: the API server's rejection, or the
// status of a pod that waits.
package placement

import (
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Kind is what keeps the cluster from running a pod. It labels the metric of stopped tasks.
type Kind string

// The kinds.
const (
	LimitRange    Kind = "limit-range"
	Quota         Kind = "resource-quota"
	Admission     Kind = "admission"
	Unschedulable Kind = "unschedulable"
)

// Kinds lists them.
var Kinds = []Kind{LimitRange, Quota, Admission, Unschedulable}

// Remedy says what lets the cluster run a larger pod.
func (k Kind) Remedy() string {
	return "ask an operator to " + map[Kind]string{
		LimitRange: "raise the LimitRange", Quota: "raise the ResourceQuota", Admission: "allow that size",
		Unschedulable: "add larger nodes",
	}[k]
}

// Rejection is the API server's answer to a pod that it did not admit.
type Rejection struct {
	Kind    Kind
	Message string
	// Group is the replica group of the pod, if that belongs to a job.
	Group string
	// Resource is what Most is of.
	Resource sizing.Resource
	// ForNow means a full quota that can admit the pod once others have ended.
	ForNow bool
	// Most is the largest size in bytes that the message allows, or zero if it names none.
	Most int64
	// Asked is what all containers asked for together. It is zero if Most is for each container.
	Asked int64
	// OfRequest means that Most bounds requests and not limits.
	OfRequest bool
}

// Allows returns what the rejection leaves of a size, which may be nothing. The container is one of several that
// share a pod's excess, and the first ones take what does not divide.
func (r Rejection) Allows(size sizing.Size, position, sharers int) sizing.Size {
	current := size.Limit
	if r.OfRequest {
		current = size.Request
	}
	most := r.Most
	if r.Asked > 0 {
		most = current - (r.Asked-r.Most+int64(sharers-1-position))/int64(sharers)
	}
	switch {
	case r.Most == 0 || most >= current:
		return size
	case most <= 0:
		return sizing.Size{}
	case r.OfRequest:
		// The limit keeps its share. One that grew alone would get around the quota.
		return sizing.Size{Request: most, Limit: int64(math.Round(float64(size.Limit) / float64(current) * float64(most)))}
	default:
		return sizing.Size{Request: min(size.Request, most), Limit: most}
	}
}

const quantity = `(\d{1,30}(?:\.\d{1,9})?[A-Za-z]{0,2}(?:\d{1,2})?)`

var (
	maximumPattern = regexp.MustCompile(`maximum (memory|ephemeral-storage) usage per (Container|Pod) is ` + quantity +
		`, but (limit|request) is ` + quantity)
	limitRangePattern = regexp.MustCompile(`(memory|ephemeral-storage) (usage per|max limit to request ratio)`)
	quotaPattern      = regexp.MustCompile(`exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)`)
	amountPattern     = regexp.MustCompile(`([^,=]+)=` + quantity)
)

var resources = map[string]sizing.Resource{"memory": sizing.Memory, "ephemeral-storage": sizing.Disk}

// ReadRejection takes the message of a rejection.
func ReadRejection(message string) Rejection {
	if match := quotaPattern.FindStringSubmatch(message); match != nil {
		return readQuota(message, match[1], match[2])
	}
	if strings.Contains(message, "status unknown for quota") {
		return Rejection{Kind: Quota, Message: message, ForNow: true} // Its controller has yet to count.
	}
	if match := maximumPattern.FindStringSubmatch(message); match != nil {
		rejection := Rejection{
			Kind: LimitRange, Message: message, Resource: resources[match[1]], Most: idl.MemoryBytes(match[3]),
			OfRequest: match[4] == "request",
		}
		if match[2] == "Pod" {
			rejection.Asked = idl.MemoryBytes(match[5])
		}
		return rejection
	}
	if match := limitRangePattern.FindStringSubmatch(message); match != nil {
		return Rejection{Kind: LimitRange, Message: message, Resource: resources[match[1]]}
	}
	return Rejection{Kind: Admission, Message: message}
}

// readQuota does not rely on Flyte's reading, which misses a quota on plain memory and takes a pod of
// exactly the quota's size for too large.
func readQuota(message, requested, limited string) Rejection {
	hard := map[string]resource.Quantity{}
	for _, amount := range amountPattern.FindAllStringSubmatch(limited, -1) {
		hard[amount[1]], _ = resource.ParseQuantity(amount[2])
	}
	rejection := Rejection{Kind: Quota, Message: message, ForNow: true}
	for _, amount := range amountPattern.FindAllStringSubmatch(requested, -1) {
		name := amount[1]
		asked, _ := resource.ParseQuantity(amount[2])
		if most, found := hard[name]; found && asked.Cmp(most) > 0 {
			rejection.ForNow = false
			plain, ofLimit := strings.CutPrefix(strings.TrimPrefix(name, "requests."), "limits.")
			if sized, grows := resources[plain]; grows && rejection.Most == 0 {
				rejection.Most, rejection.Asked = idl.QuantityBytes(most), idl.QuantityBytes(asked)
				rejection.Resource, rejection.OfRequest = sized, !ofLimit
			}
		}
	}
	return rejection
}
