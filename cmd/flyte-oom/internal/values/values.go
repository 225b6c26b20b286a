// Package values works out the Helm values that install the plugin on a site, from those that the site has.
package values

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/check"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// Image is a repository and a tag. The charts have no place for a digest.
type Image struct{ Repository, Tag string }

var imagePattern = regexp.MustCompile(`^((?:[\w.-]+(?::\d+)?/)?[a-z0-9._/-]+):(\w[\w.-]{0,62})$`)

// ParseImage reads REPO:TAG.
func ParseImage(text string) (Image, error) {
	parts := imagePattern.FindStringSubmatch(text)
	if parts == nil {
		return Image{}, errors.New("--image must be a repository and a tag, such as registry.example.com/flyte-oom:1")
	}
	return Image{parts[1], parts[2]}, nil
}

// Result is what to pass to helm upgrade --reuse-values, and what to tell the operator.
type Result struct {
	Values            map[string]any
	Changes, Warnings []string
}

// site has a release's values, with the changes so far.
type site struct {
	tree
	chart
	Result
}

// For takes the output of helm get values --all. A maxMemory of zero changes no limit or quota of a task.
func For(content []byte, image Image, maxMemory int64) (Result, error) {
	s, err := read(content)
	if err != nil {
		return Result{}, err
	}
	if err := s.checkVersion(image); err != nil {
		return Result{}, err
	}
	s.set(pathOf(s.image+".repository"), image.Repository)
	s.set(pathOf(s.image+".tag"), image.Tag)
	if command, _ := s.get("deployment.command").([]any); len(command) > 0 {
		s.warn("deployment.command replaces the image's entry point, so the plugin will not run; remove it")
	}
	for _, key := range s.hidden {
		if name, _ := s.get(key).(string); name != "" {
			s.leaveToOperator(key, maxMemory)
			return s.Result, nil
		}
	}
	section, where := s.setting(s.propellerFiles, s.oomFile, "plugins.oom")
	isNew := isEmpty(section)
	if isNew {
		s.set(where.to("default"), defaultPolicy)
	}
	s.restoreFlytesPlugins()
	s.addRules()
	s.raise(pathOf(s.resources+".limits.memory"), 0, check.LeastPropellerMemory)
	if maxMemory > 0 {
		s.setMaxMemory(where, maxMemory, isNew)
		s.raiseLimits(maxMemory)
	}
	s.checkCPUQuotas()
	return s.Result, nil
}

const defaultPolicy = "retries=3"

func read(content []byte) (*site, error) {
	const fix = "pass the output of helm get values RELEASE -n NAMESPACE --all -o yaml"
	var all map[string]any
	if err := yaml.Unmarshal(input.Text(content), &all); err != nil {
		return nil, fmt.Errorf("not a chart's values (%s); %s", scalar.WithoutQuoted(err.Error()), fix)
	}
	s := &site{tree: all, Result: Result{Values: map[string]any{}}}
	// Nobody sets all of these, so they also tell that --all was given.
	has := func(keys ...string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return s.get(key) == nil })
	}
	switch {
	case has("flytepropeller.image.tag", "flytepropeller.configPath", "configmap.core"):
		s.chart = core
	case has("deployment.image.tag", "deployment.waitForDB", "flyte-core-components"):
		s.chart = binary
	default:
		return nil, errors.New("these are not all the values of the chart flyte-core or flyte-binary; " + fix)
	}
	return s, nil
}

// setting finds a key of Flyte's in the last file that has it, else in the given one.
func (s *site) setting(files []string, otherwise, key string) (value any, where path) {
	for _, file := range slices.Backward(files) {
		if value, where = s.find(pathOf(file + "." + key)); value != nil {
			return value, where
		}
	}
	return s.find(pathOf(otherwise + "." + key))
}

// set prints a value only if it changes. Helm replaces a list whole, so one that holds the value is printed whole.
func (s *site) set(where path, value any) {
	old, where := s.find(where)
	if reflect.DeepEqual(old, value) {
		return
	}
	s.Changes = append(s.Changes, fmt.Sprintf("%s: %s -> %v", where, shown(old), value))
	s.write(where, value)
}

func (s *site) write(where path, value any) {
	s.put(where, value)
	if list := slices.IndexFunc(where, func(step any) bool { _, is := step.(int); return is }); list >= 0 {
		value, where = s.find(where[:list])
	}
	tree(s.Values).put(where, value)
}

func (s *site) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

func shown(value any) string {
	if value == nil {
		return "not set"
	}
	return fmt.Sprint(value)
}

func isEmpty(value any) bool {
	mapping, isMapping := value.(map[string]any)
	return value == nil || (isMapping && len(mapping) == 0)
}

// checkVersion reads the tags that --reuse-values will keep. On flyte-binary, flyteadmin's image may be ours already.
func (s *site) checkVersion(ours Image) error {
	repository := func(key string) string { return fmt.Sprint(s.get(key + ".repository")) }
	imageAt := func(key string) string { return fmt.Sprint(repository(key), ":", s.get(key+".tag")) }
	copilot, _ := s.setting(s.propellerFiles, s.oomFile, "plugins.k8s.co-pilot.image")
	images := []string{fmt.Sprint(cmp.Or[any](copilot, imageAt("configuration.co-pilot.image")))}
	section, _ := s.setting(s.propellerFiles, s.oomFile, "plugins.oom")
	isOurs := s.adminImage == s.image && (repository(s.image) == ours.Repository ||
		(section != nil && !check.IsFlytesImage(repository(s.image))))
	if !isOurs && s.get("flyteadmin.enabled") != false {
		images = append(images, imageAt(s.adminImage))
	}
	for _, image := range images {
		if problem, tooOld := check.FlyteVersion(image); tooOld {
			return errors.New(problem)
		} else if problem != "" {
			s.warn("%s", problem)
		}
	}
	return nil
}

func (s *site) addRules() {
	if s.extraRules == "" {
		return
	}
	if s.get("rbac.create") == false {
		s.warn("rbac.create is false, so give Flyte's service account the rules in deploy/rbac.yaml yourself")
		return
	}
	own, _ := s.get(s.extraRules).([]any)
	for _, rule := range rules {
		if !slices.ContainsFunc(own, func(had any) bool { return reflect.DeepEqual(had, rule) }) {
			own = append(own, rule)
			s.write(pathOf(s.extraRules), own)
			fields := rule.(map[string]any)
			s.Changes = append(s.Changes, fmt.Sprintf("%s: adds %v on %v of the API groups %q", s.extraRules,
				fields["verbs"], fields["resources"], fields["apiGroups"]))
		}
	}
}

func (s *site) leaveToOperator(key string, maxMemory int64) {
	steps := []string{"plugins.oom.default: " + defaultPolicy + ", unless you have a plugins.oom"}
	if size := idl.FormatMemory(maxMemory); maxMemory > 0 {
		steps = append(steps, "plugins.oom.max-memory: "+size, "a task_resources.limits.memory of at least "+size,
			"memory quotas of at least "+idl.FormatMemory(quotaFor(maxMemory)))
	}
	s.warn("%s names configuration that this command cannot see, so it sets only the image. Add by hand: %s; "+
		"the rules of deploy/rbac.yaml; and a memory limit of at least %s for Flyte itself, if it has one",
		key, strings.Join(steps, "; "), idl.FormatMemory(check.LeastPropellerMemory))
}
