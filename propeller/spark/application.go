package spark

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// application has the fields of a SparkApplication that decide its pods' memory, and its error.
type application struct {
	Spec struct {
		Type, MemoryOverheadFactor string
		SparkConf                  map[string]string
		Driver, Executor           podSpec
	}
	Status struct {
		ApplicationState struct{ ErrorMessage string }
	}
}

type podSpec struct {
	Memory, MemoryOverhead, Image string
	Cores                         int64
	Instances                     int
	Env                           []v1.EnvVar
}

func read(job client.Object) (app application) {
	// The API server has held the job to its CRD, so it decodes.
	encoded, _ := json.Marshal(job)
	_ = json.Unmarshal(encoded, &app)
	return app
}

func (a application) pods(role string) podSpec {
	if role == driver {
		return a.Spec.Driver
	}
	return a.Spec.Executor
}

func (a application) isSet(key string) bool {
	return strings.EqualFold(strings.TrimSpace(a.Spec.SparkConf[key]), "true")
}

const (
	pysparkKey = "spark.executor.pyspark.memory"
	offHeapKey = "spark.memory.offHeap.size"

	leastOverhead = "384m"
)

func heapKey(role string) string     { return "spark." + role + ".memory" }
func overheadKey(role string) string { return "spark." + role + ".memoryOverhead" }

// memoryOf returns the bytes that Spark adds up for a pod, by their keys.
func (a application) memoryOf(role string) (map[string]int64, error) {
	conf, pods := a.Spec.SparkConf, a.pods(role)
	written := map[string]string{
		heapKey(role):     cmp.Or(pods.Memory, conf[heapKey(role)], "1g"),
		overheadKey(role): cmp.Or(pods.MemoryOverhead, conf[overheadKey(role)]),
	}
	if role == executor && a.Spec.Type == "Python" {
		written[pysparkKey] = conf[pysparkKey]
	}
	if role == executor && a.isSet("spark.memory.offHeap.enabled") {
		written[offHeapKey] = conf[offHeapKey]
	}
	parts := map[string]int64{}
	for _, key := range []string{heapKey(role), overheadKey(role), pysparkKey, offHeapKey} {
		if text := written[key]; text != "" {
			bytes, err := parseSize(text, key)
			if err != nil {
				return nil, err
			}
			parts[key] = bytes
		}
	}
	if _, stated := parts[overheadKey(role)]; stated {
		return parts, nil
	}
	leastKey := "spark." + role + ".minMemoryOverhead"
	least, leastErr := parseSize(cmp.Or(conf[leastKey], leastOverhead), leastKey)
	factor, err := a.overheadFactor(role)
	parts[overheadKey(role)] = max(int64(factor*float64(parts[heapKey(role)]/idl.Mi))*idl.Mi, least)
	return parts, cmp.Or(err, leastErr)
}

func (a application) overheadFactor(role string) (float64, error) {
	usual := "0.1"
	if a.Spec.Type == "Python" || a.Spec.Type == "R" {
		usual = "0.4"
	}
	conf := a.Spec.SparkConf
	text := cmp.Or(conf[overheadKey(role)+"Factor"], a.Spec.MemoryOverheadFactor,
		conf["spark.kubernetes.memoryOverheadFactor"], usual)
	factor, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(factor >= 0 && factor <= mostFactor) {
		return 0, fmt.Errorf("the %s's memoryOverheadFactor is %q, and must be a number such as 0.4", role,
			scalar.Shorten(text))
	}
	return factor, nil
}

// These keep the sum of a pod's parts from overflowing.
const (
	mostFactor = 100
	mostBytes  = 1 << 50
)

var sizePattern = regexp.MustCompile(`^(\d+)(b|([kmgtp])b?)?$`)

// parseSize rounds down to whole MiB. A bare number is MiB, but bytes for off-heap memory.
func parseSize(text, key string) (bytes int64, err error) {
	unreadable := fmt.Errorf("%s is %q, and must be a size such as 2g or 1500m", key, scalar.Shorten(text))
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, unreadable
	}
	unit := cmp.Or(match[3], match[2], "m")
	if match[2] == "" && key == offHeapKey {
		unit = "b"
	}
	count, _ := strconv.ParseFloat(match[1], 64)
	size := count * math.Pow(1024, float64(strings.Index("bkmgtp", unit)))
	if size > mostBytes {
		return 0, unreadable
	}
	return int64(size) / idl.Mi * idl.Mi, nil
}

func sum(parts map[string]int64) (total int64) {
	for _, bytes := range parts {
		total += bytes
	}
	return total
}

// scaled gives each part its share of a new total, as Spark writes it. The overhead takes what rounding leaves, so
// that the pod never passes the total.
func scaled(role string, parts map[string]int64, total int64) map[string]string {
	conf, left := map[string]string{}, total/idl.Mi
	for key, bytes := range parts {
		if key != overheadKey(role) {
			share := int64(float64(bytes/idl.Mi) * float64(total/idl.Mi) / float64(sum(parts)/idl.Mi))
			conf[key], left = fmt.Sprint(share, "m"), left-share
		}
	}
	conf[overheadKey(role)] = fmt.Sprint(left, "m")
	return conf
}
