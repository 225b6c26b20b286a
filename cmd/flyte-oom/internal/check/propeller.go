package check

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// PropellerConfig is propeller's configuration files, merged as Flyte merges them: mappings key by key
// with no regard to letter case, and anything else replaced. The zero value is empty.
type PropellerConfig struct {
	values map[string]any
	quotas []quota
	// containers run propeller in the Deployments that were given.
	containers []container
	// mayResize means that a ClusterRole which was given names pods/resize.
	mayResize bool
	// templates has those from which flyteadmin makes each project's objects, by their file names.
	templates map[string]string
	// hasSection says of each ConfigMap, by its name, whether plugins.oom is in it.
	hasSection map[string]bool
	// flyteImages are flyteadmin's, where that has a Deployment of its own.
	flyteImages []string
}

// Add merges the documents of a YAML file over the ones before. A ConfigMap or a Secret counts as the files in it,
// and of other Kubernetes objects only a few facts are noted, so all of a chart's manifest will do.
func (p *PropellerConfig) Add(content []byte) error {
	content = input.Text(content)
	// Helm's dry run prints the manifest among other text.
	if _, manifest, found := bytes.Cut(content, []byte("\nMANIFEST:\n")); found {
		content, _, _ = bytes.Cut(manifest, []byte("\nNOTES:\n"))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var values map[string]any
		err := decoder.Decode(&values)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("not a propeller configuration in YAML: %s",
				quotedValue.ReplaceAllString(err.Error(), "(a value)"))
		}
		if err := p.addDocument(values); err != nil {
			return err
		}
	}
}

// quotedValue finds the values that the YAML library quotes in its errors. It puts keys in double quotes.
var quotedValue = regexp.MustCompile("`[^`]*`|'[^']{2,}'|map\\[string\\]interface ?\\{\\}\\{.*")

func (p *PropellerConfig) addDocument(values map[string]any) error {
	switch values["kind"] {
	case nil:
		if values["configmap"] != nil || lookUp(values, "configuration", "inline") != nil {
			return errors.New("these are Helm values; give the output of helm template or helm get manifest instead")
		}
		p.values = merge(p.values, values)
	case "ConfigMap":
		var alone PropellerConfig
		_ = alone.addFiles(values["data"], plainFile) // The next call has the same error.
		if p.hasSection == nil {
			p.hasSection = map[string]bool{}
		}
		p.hasSection[fmt.Sprint(lookUp(values, "metadata", "name"))] = alone.Get("plugins", "oom") != nil
		return p.addFiles(values["data"], plainFile)
	case "Secret":
		return cmp.Or(p.addFiles(values["data"], base64.StdEncoding.DecodeString),
			p.addFiles(values["stringData"], plainFile))
	case "ResourceQuota":
		p.quotas = append(p.quotas, quotasIn(values)...)
	case "Deployment":
		p.addContainers(values)
	case "ClusterRole":
		p.mayResize = p.mayResize || strings.Contains(fmt.Sprint(values["rules"]), "pods/resize")
	case "List":
		items, _ := values["items"].([]any)
		for _, item := range items {
			object, _ := item.(map[string]any)
			if err := p.addDocument(object); err != nil {
				return err
			}
		}
	}
	return nil
}

func plainFile(text string) ([]byte, error) { return []byte(text), nil }

func (p *PropellerConfig) addFiles(data any, decode func(string) ([]byte, error)) error {
	files, _ := data.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if extension := path.Ext(name); extension != ".yaml" && extension != ".yml" {
			continue
		}
		content, err := decode(fmt.Sprint(files[name]))
		if err == nil && bytes.HasPrefix(content, []byte("apiVersion:")) {
			p.addTemplate(name, string(content))
		} else if err == nil {
			err = p.Add(content)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func merge(into, from map[string]any) map[string]any {
	if into == nil {
		into = map[string]any{}
	}
	for _, written := range slices.Sorted(maps.Keys(from)) {
		key, value := strings.ToLower(written), from[written]
		if nested, ok := value.(map[string]any); ok {
			earlier, _ := into[key].(map[string]any)
			value = merge(earlier, nested)
		}
		into[key] = value
	}
	return into
}

// Get returns a value by its keys in lower case, or nil.
func (p *PropellerConfig) Get(keys ...string) any { return lookUp(p.values, keys...) }

func lookUp(value any, keys ...string) any {
	for _, key := range keys {
		mapping, _ := value.(map[string]any)
		value = mapping[key]
	}
	return value
}

// check fills in what the configuration knows about the subject. It returns nil if the section is bad.
func (p *PropellerConfig) check(result *Result, subject *Subject) *settings.Config {
	section, plugins := p.Get("plugins", "oom"), p.Get("tasks", "task-plugins")
	switch {
	case section == nil && plugins == nil:
		result.fail("found neither plugins.oom nor tasks.task-plugins; give all of propeller's configuration files")
	case plugins == nil:
		result.warn("found no tasks.task-plugins, so the plugin lists are not checked; give all of propeller's " +
			"configuration files")
	default:
		checkPlugins(result, ListsOf(lookUp(plugins, "enabled-plugins"), lookUp(plugins, "default-for-task-types")))
	}
	if section == nil && plugins != nil {
		result.warn("found no plugins.oom, so there is no default policy; if your values have one, check its indentation")
	}
	p.checkPlacement(result)
	p.checkTemplates(result)
	p.checkContainers(result)
	// The single binary keeps flyteadmin's limits in the same files.
	if limit := p.Get("task_resources", "limits", "memory"); limit != nil && subject.PlatformLimit == 0 {
		subject.PlatformLimit = idl.MemoryBytes(fmt.Sprint(limit))
	}
	if subject.PlatformLimit == 0 && p.isSingleBinary() {
		subject.PlatformLimit = 1 << 30 // This is flyteadmin's default.
	}
	attempts, _ := strconv.Atoi(fmt.Sprint(p.Get("propeller", "node-config", "default-max-attempts")))
	if subject.Retries == 0 && attempts > 1 {
		subject.Retries = attempts - 1
	}

	values, isMapping := section.(map[string]any)
	if section != nil && !isMapping {
		result.fail("plugins.oom must be a mapping, such as {default: \"factor=2\"}")
	}
	parsed, err := settings.Parse(values)
	if result.addProblems(err); err != nil {
		return nil
	}
	for _, scope := range parsed.Scopes()[1:] {
		if scope.Task != "" {
			continue // A pattern names no task to look up. Give one with --task.
		}
		settings := parsed.For(scope.Project, scope.Domain)
		ceiling := settings.Ceiling(settings.Default, subject.PlatformLimit)
		if idl.MemoryBytes(settings.Default.GetLimit()) > ceiling.Bytes {
			result.warn("in %s, growth stops at %s, below limit=%s", strings.Trim(scope.Project+"/"+scope.Domain, "/"), ceiling,
				settings.Default.GetLimit())
		}
	}
	return parsed
}
