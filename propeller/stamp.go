package propeller

import (
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/plugin"
)

const (
	envOOMCount    = "FLYTE_OOM_COUNT"
	envMemoryLimit = "FLYTE_OOM_MEMORY_LIMIT"
	envPeakFile    = "FLYTE_OOM_PEAK_FILE"
	envOrigin      = "FLYTE_OOM_ORIGIN"
	envDeclared    = "FLYTE_OOM_DECLARED_MEMORY"
)

// origin is where the size of an attempt came from.
type origin string

const (
	originDeclared  origin = "declared"
	originLearnt    origin = "learnt"
	originGrown     origin = "grown"
	originRecovered origin = "recovered"
	// originGuessed is grown after an unexplained SIGKILL. Events call it grown.
	originGuessed origin = "guessed"
)

// stamp is what a launch writes into the environment of the containers. It tells the task its size,
// and it tells later rounds about the pod that really exists, with no read of the record. Unlike an
// annotation, it cannot be changed once the pod is created.
type stamp struct {
	oomCount uint32
	origin   origin
	// runs is the number of runs that a learnt size rests on.
	runs int
	// declared is the primary container's declared limit in bytes. It is zero unless the task learns.
	declared int64
}

func (s stamp) put(group ReplicaGroup) {
	for id, container := range group.containers() {
		env := make([]v1.EnvVar, 0, len(container.Env)+5)
		env = slices.DeleteFunc(append(env, container.Env...), func(v v1.EnvVar) bool {
			return v.Name == envOOMCount || v.Name == envMemoryLimit || v.Name == envPeakFile || v.Name == envOrigin || v.Name == envDeclared
		})
		set := func(name, value string) { env = append(env, v1.EnvVar{Name: name, Value: value}) }
		if id.Name == "" {
			if s.origin == originLearnt {
				set(envOrigin, string(s.origin)+":"+strconv.Itoa(s.runs))
			} else if s.origin != originDeclared {
				set(envOrigin, string(s.origin))
			}
			if s.declared > 0 {
				set(envDeclared, strconv.FormatInt(s.declared, 10))
				set(envPeakFile, terminationMessagePath(container))
			}
		}
		if limit := plugin.SizeOf(container.Resources).Limit; limit > 0 {
			set(envMemoryLimit, strconv.FormatInt(limit, 10))
		}
		set(envOOMCount, strconv.FormatUint(uint64(s.oomCount), 10))
		container.Env = env
	}
}

func terminationMessagePath(container *v1.Container) string {
	if container.TerminationMessagePath == "" {
		return v1.TerminationMessagePathDefault
	}
	return container.TerminationMessagePath
}

// stamp is the one on the round's object. An object that stock Flyte launched counts as declared.
func (r *round) stamp() stamp {
	if r.mark.origin == "" {
		r.mark = r.readStamp()
	}
	return r.mark
}

func (r *round) readStamp() stamp {
	s := stamp{origin: originDeclared}
	primary := r.primary()
	if primary == nil || !r.enforced() {
		return s
	}
	for i := range primary.Env {
		switch variable := &primary.Env[i]; variable.Name {
		case envOOMCount:
			count, _ := strconv.ParseUint(variable.Value, 10, 32)
			s.oomCount = uint32(count)
		case envDeclared:
			s.declared, _ = strconv.ParseInt(variable.Value, 10, 64)
		case envOrigin:
			name, runs, _ := strings.Cut(variable.Value, ":")
			switch known := origin(name); known {
			case originDeclared, originLearnt, originGrown, originRecovered, originGuessed:
				s.origin = known
			}
			if runs != "" {
				s.runs, _ = strconv.Atoi(runs)
			}
		}
	}
	return s
}
