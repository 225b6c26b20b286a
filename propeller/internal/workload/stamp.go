package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// A stamp lives in the containers' environment. That also tells the task its size and, unlike an
// annotation, it cannot be changed once the pod exists.
const (
	envOOMCount    = "FLYTE_OOM_COUNT"
	envMemoryLimit = "FLYTE_OOM_MEMORY_LIMIT"
	envPeakFile    = "FLYTE_OOM_PEAK_FILE"
	envOrigin      = "FLYTE_OOM_ORIGIN"
	envDeclared    = "FLYTE_OOM_DECLARED_MEMORY"
)

var stampVariables = []string{envOOMCount, envMemoryLimit, envPeakFile, envOrigin, envDeclared}

func writeStamp(stamp facts.Stamp, container *v1.Container, isPrimary bool) {
	// Containers may share the old slice.
	env := append(make([]v1.EnvVar, 0, len(container.Env)+len(stampVariables)), container.Env...)
	env = slices.DeleteFunc(env, func(v v1.EnvVar) bool { return slices.Contains(stampVariables, v.Name) })
	set := func(name, value string) { env = append(env, v1.EnvVar{Name: name, Value: value}) }
	if isPrimary {
		if stamp.Origin == facts.Learnt {
			set(envOrigin, string(stamp.Origin)+":"+strconv.Itoa(stamp.Runs))
		} else if stamp.Origin != facts.Declared {
			set(envOrigin, string(stamp.Origin))
		}
		if stamp.Declared > 0 {
			set(envDeclared, strconv.FormatInt(stamp.Declared, 10))
			set(envPeakFile, cmp.Or(container.TerminationMessagePath, v1.TerminationMessagePathDefault))
		}
	}
	if limit := plugin.SizeOf(container.Resources).Limit; limit > 0 {
		set(envMemoryLimit, strconv.FormatInt(limit, 10))
	}
	set(envOOMCount, strconv.FormatUint(uint64(stamp.OOMs), 10))
	container.Env = env
}

func readStamp(primary *v1.Container) facts.Stamp {
	stamp := facts.Stamp{Origin: facts.Declared}
	for _, variable := range primary.Env {
		switch variable.Name {
		case envOOMCount:
			count, _ := strconv.ParseUint(variable.Value, 10, 32)
			stamp.OOMs = uint32(count)
		case envDeclared:
			stamp.Declared, _ = strconv.ParseInt(variable.Value, 10, 64)
		case envOrigin:
			name, runs, _ := strings.Cut(variable.Value, ":")
			switch origin := facts.Origin(name); origin {
			case facts.Declared, facts.Learnt, facts.Grown, facts.Recovered, facts.Guessed:
				stamp.Origin = origin
			}
			stamp.Runs, _ = strconv.Atoi(runs)
		}
	}
	return stamp
}
