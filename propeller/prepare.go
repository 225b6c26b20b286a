package propeller

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// conf is the configuration for the attempt that is being launched, as far as the record gives it.
func (r *round) conf() plugin.OnOOMConf {
	if !r.acts() {
		return plugin.OnOOMConf{}
	}
	ceiling := r.ceiling().Bytes
	conf := plugin.OnOOMConf{
		Factor:             idl.Factor(r.policy),
		Limit:              *resource.NewQuantity(ceiling, resource.BinarySI),
		Exceptions:         append([]string(nil), r.policy.GetExceptions().GetNames()...),
		OOMCount:           r.record.GetOomCount(),
		Sizes:              sizesIn(r.record),
		AllowBelowDeclared: r.mayStartBelowDeclared(),
	}
	if !conf.AllowBelowDeclared {
		// Otherwise a size may be on its way back to a declared one above the ceiling.
		for id, size := range conf.Sizes {
			conf.Sizes[id] = plugin.Size{Request: min(size.Request, ceiling), Limit: min(size.Limit, ceiling)}
		}
	}
	return conf
}

// prepare sizes the object that was just built, and stamps it.
func (r *round) prepare(ctx context.Context, conf plugin.OnOOMConf) {
	r.mark = stamp{origin: originDeclared}
	if r.acts() && (len(conf.Sizes) > 0 || r.wantsToLearn() || r.killedAtText() != "") {
		r.mark = r.resize(ctx, conf)
	}
	r.mark.oomCount = conf.OOMCount
	for _, group := range r.groups {
		r.mark.put(group)
	}
}

// resize takes each container's size from the record, else from a recovery or the history.
func (r *round) resize(ctx context.Context, conf plugin.OnOOMConf) stamp {
	var mark stamp
	declared, recorded := r.sizes(), len(conf.Sizes) > 0
	if conf.Sizes == nil {
		conf.Sizes = map[plugin.ContainerID]plugin.Size{}
	}
	_, primaryRecorded := conf.Sizes[plugin.ContainerID{}]
	recovered := r.addRecovered(conf, declared)
	if primary := declared[plugin.ContainerID{}]; r.learns(primary) {
		if mark.declared = primary.Limit; !primaryRecorded && !r.asDeclared {
			mark.runs = r.addLearnt(ctx, conf, primary)
		}
	}
	for _, group := range r.groups {
		flytek8s.ApplyToPodSpec(conf, group.Name, group.Primary, group.Template)
	}
	switch {
	case maps.Equal(declared, r.sizes()):
		mark.origin, mark.runs = originDeclared, 0
	case recorded && r.record.GetGuessed():
		mark.origin, mark.runs = originGuessed, 0
	case recorded:
		mark.origin, mark.runs = originGrown, 0
	case recovered && mark.runs == 0:
		mark.origin = originRecovered
	default:
		mark.origin = originLearnt
	}
	return mark
}

func (r *round) killedAtText() string {
	return r.task.TaskExecutionMetadata().GetAnnotations()[idl.KilledAtKey]
}

// addRecovered starts containers above the size that killed them in the execution being recovered.
func (r *round) addRecovered(conf plugin.OnOOMConf, declared map[plugin.ContainerID]plugin.Size) (added bool) {
	text := r.killedAtText()
	if text == "" {
		return false
	}
	if !r.settings.AllowUserPolicy {
		r.note("the sizes from the recovered execution are ignored, since plugins.oom.allow-user-policy is false")
		return false
	}
	all, err := idl.ParseKilledAt(text)
	if err != nil {
		r.note(err.Error() + "; going on without it")
	}
	killed := all[r.template.GetId().GetName()][killedAtKey(r.node)]
	for id, size := range declared {
		at, wasKilled := killed[idl.ContainerKey(id.Group, id.Name)]
		if _, recorded := conf.Sizes[id]; !wasKilled || recorded || size.Bytes() == 0 {
			continue
		}
		bytes := idl.MemoryBytes(at)
		if bytes == 0 {
			bytes = size.Bytes()
		}
		next := min(flytek8s.MultiplyBytes(bytes, conf.Factor), r.ceiling().Bytes)
		conf.Sizes[id], added = sizing.Resize(size, max(next, size.Bytes())), true
	}
	return added
}

// sizes returns the memory of each container in the object.
func (r *round) sizes() map[plugin.ContainerID]plugin.Size {
	sizes := map[plugin.ContainerID]plugin.Size{}
	for _, group := range r.groups {
		for id, container := range group.containers() {
			sizes[id] = plugin.SizeOf(container.Resources)
		}
	}
	return sizes
}
