// Package stamp keeps a facts.Stamp in the environment of a pod's containers. That also tells the task its
// size and, unlike an annotation, it cannot be changed once the pod exists.
package stamp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

const (
	envOOMCount        = "FLYTE_OOM_COUNT"
	envMemoryLimit     = "FLYTE_OOM_MEMORY_LIMIT"
	envPeakFile        = "FLYTE_OOM_PEAK_FILE"
	envOrigin          = "FLYTE_OOM_ORIGIN"
	envDeclared        = "FLYTE_OOM_DECLARED_MEMORY"
	envDeclaredRequest = "FLYTE_OOM_DECLARED_REQUEST"
	envResize          = "FLYTE_OOM_RESIZE"
	envExpectedPeak    = "FLYTE_OOM_EXPECTED_PEAK"
)

var variables = []string{envOOMCount, envMemoryLimit, envPeakFile, envOrigin, envDeclared, envDeclaredRequest, envResize, envExpectedPeak}

// Write replaces any variables of the same names.
func Write(stamp facts.Stamp, container *v1.Container, isPrimary bool) {
	// Containers may share the old slice.
	env := append(make([]v1.EnvVar, 0, len(container.Env)+len(variables)), container.Env...)
	env = slices.DeleteFunc(env, func(v v1.EnvVar) bool { return slices.Contains(variables, v.Name) })
	set := func(name, value string) { env = append(env, v1.EnvVar{Name: name, Value: value}) }
	if isPrimary {
		if stamp.Origin == facts.Learnt {
			set(envOrigin, string(stamp.Origin)+":"+strconv.Itoa(stamp.Runs))
		} else if stamp.Origin != facts.Declared {
			set(envOrigin, string(stamp.Origin))
		}
		if stamp.ExpectedPeak > 0 {
			set(envExpectedPeak, strconv.FormatInt(stamp.ExpectedPeak, 10))
		}
		if stamp.Declared.Request > 0 {
			set(envDeclaredRequest, strconv.FormatInt(stamp.Declared.Request, 10))
		}
		if stamp.Declared.Limit > 0 {
			set(envDeclared, strconv.FormatInt(stamp.Declared.Limit, 10))
			set(envPeakFile, cmp.Or(container.TerminationMessagePath, v1.TerminationMessagePathDefault))
		}
	}
	if limit := plugin.SizeOf(container.Resources).Limit; limit > 0 {
		set(envMemoryLimit, strconv.FormatInt(limit, 10))
	}
	if stamp.Resizable {
		set(envResize, "true")
	}
	set(envOOMCount, strconv.FormatUint(uint64(stamp.OOMs), 10))
	container.Env = env
}

// On reports whether the container was in a pod that we built.
func On(container *v1.Container) bool {
	return slices.ContainsFunc(container.Env, func(v v1.EnvVar) bool { return v.Name == envOOMCount })
}

// Read takes a container that stock Flyte launched for declared.
func Read(primary *v1.Container) facts.Stamp {
	stamp := facts.Stamp{Origin: facts.Declared}
	for _, variable := range primary.Env {
		switch variable.Name {
		case envOOMCount:
			count, _ := strconv.ParseUint(variable.Value, 10, 32)
			stamp.OOMs = uint32(count)
		case envDeclared:
			stamp.Declared.Limit, _ = strconv.ParseInt(variable.Value, 10, 64)
		case envDeclaredRequest:
			stamp.Declared.Request, _ = strconv.ParseInt(variable.Value, 10, 64)
		case envResize:
			stamp.Resizable = variable.Value == "true"
		case envExpectedPeak:
			stamp.ExpectedPeak, _ = strconv.ParseInt(variable.Value, 10, 64)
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

// Declared returns the memory of each container, and of the whole pod if that has resources of its own.
func Declared(group, primary string, spec *v1.PodSpec) facts.Sizes {
	sizes := facts.Sizes{}
	for id, container := range flytek8s.Containers(group, primary, spec) {
		sizes[id] = plugin.SizeOf(container.Resources)
	}
	if spec.Resources != nil {
		sizes[plugin.ContainerID{Group: group, Name: plugin.WholePod}] = plugin.SizeOf(*spec.Resources)
	}
	return sizes
}

// Sizes is Declared for a pod in the cluster. If the pod is one of ours, it leaves out the containers with
// no stamp, which a webhook has injected.
func Sizes(group, primary string, spec *v1.PodSpec) facts.Sizes {
	sizes := Declared(group, primary, spec)
	if slices.ContainsFunc(spec.Containers, func(c v1.Container) bool { return c.Name == primary && On(&c) }) {
		for id, container := range flytek8s.Containers(group, primary, spec) {
			if !On(container) {
				delete(sizes, id)
			}
		}
	}
	return sizes
}
