package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	glob "path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

const sectionPath = "plugins.oom"

// Parse checks the section as YAML decodes it; nil gives the defaults. Flyte's own loader ignores
// unknown keys, so a slip would go unnoticed there. The error is an idl.Problems with every mistake.
func Parse(section map[string]any) (*Config, error) {
	p := parser{config: &Config{HistoryTTL: defaultHistoryTTL}, known: map[Scope]bool{}}
	p.scope(sectionPath, section, sectionKeys)
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	p.config.sortScopes()
	return p.config, nil
}

type parser struct {
	config   *Config
	problems idl.Problems
	known    map[Scope]bool
}

// report names a key and never its value, which may be a secret in the wrong place.
func (p *parser) report(path, detail string) {
	p.problems = append(p.problems, idl.Problem{Key: path, Detail: detail})
}

var namePattern = regexp.MustCompile(`^[\w-]{0,30}$`)

// keyIn hides a key that is no name. A missing space or quote in YAML can turn a value into a key.
func keyIn(path, key string) string {
	if !namePattern.MatchString(key) {
		key = "(a key that is no name)"
	}
	return strings.TrimSuffix(path+"."+key, ".")
}

func (p *parser) scope(path string, values map[string]any, known []string) {
	var parsed scope
	seen, patterns := map[string]bool{}, []string{""}
	for _, written := range slices.Sorted(maps.Keys(values)) {
		key, value := scalar.NormalKey(written), values[written]
		switch {
		case !slices.Contains(known, key):
			p.report(keyIn(path, written), scalar.UnknownKey(key, known))
		case seen[key]:
			p.report(path+"."+key, "the key is set twice; keep one")
		case value == nil:
		case key == "overrides":
			p.overrides(path+"."+key, value)
		case key == "prometheus":
			p.prometheus(path+"."+key, value)
		case key == "task":
			patterns = p.taskPatterns(path+"."+key, value)
		case key == "default":
			p.defaultPolicy(&parsed, path+"."+key, value)
		default:
			if err := p.setting(&parsed, key, text(value)); err != nil {
				p.report(path+"."+key, err.Error())
			}
		}
		seen[key] = true
	}
	for _, parsed.Task = range patterns {
		switch {
		case path == sectionPath:
		case parsed.Scope == Scope{}:
			p.report(path, "needs a project, a domain or a task")
			return
		case p.known[parsed.Scope]:
			p.report(path, "another entry has the same project and domain, and the same task if any; merge them")
		}
		p.known[parsed.Scope], p.config.scopes = true, append(p.config.scopes, parsed)
	}
}

// taskPatterns reads one pattern or a list of them.
func (p *parser) taskPatterns(where string, value any) (patterns []string) {
	items, isList := value.([]any)
	if !isList || len(items) == 0 {
		items = []any{value}
	}
	for _, item := range items {
		pattern, _ := item.(string)
		if _, err := glob.Match(pattern, ""); err != nil || strings.TrimSpace(pattern) == "" {
			p.report(where, `must be a task's name, a pattern such as "billing.*", or a list of these`)
			continue
		}
		patterns = append(patterns, strings.TrimSpace(pattern))
	}
	return patterns
}

func (p *parser) overrides(path string, value any) {
	entries, ok := value.([]any)
	if !ok {
		p.report(path, "must be a list of entries, each with a project, a domain or a task")
	}
	for i, entry := range entries {
		entryPath := fmt.Sprintf("%s[%d]", path, i)
		if values, ok := entry.(map[string]any); ok {
			p.scope(entryPath, values, overrideKeys)
		} else {
			p.report(entryPath, "must be a mapping with a project, a domain or a task")
		}
	}
}

func (p *parser) defaultPolicy(s *scope, path string, value any) {
	// Flyte's loader drops an empty mapping, except in a list. It means "none" in both places.
	if values, ok := value.(map[string]any); ok && len(values) == 0 {
		return
	}
	policy, err := idl.ParsePolicy(text(value))
	var problems idl.Problems
	if errors.As(err, &problems) {
		for _, problem := range problems {
			p.report(keyIn(path, problem.Key), scalar.WithoutQuoted(problem.Detail))
		}
	}
	s.changes = append(s.changes, func(to *Settings) { to.Default = idl.MergePolicies(to.Default, policy) })
}

func (p *parser) setting(s *scope, key, value string) error {
	switch key {
	case "project":
		s.Project = value
	case "domain":
		s.Domain = value
	case "mode":
		mode := Mode(strings.ToLower(value))
		if mode != Enforce && mode != Observe && mode != Disabled {
			return errors.New("must be enforce, observe or disabled")
		}
		s.changes = append(s.changes, func(to *Settings) { to.Mode = mode })
	case "max-memory":
		bytes, err := idl.ParseMemory(value)
		s.changes = append(s.changes, func(to *Settings) { to.MaxMemory = bytes })
		return err
	case "max-disk":
		bytes, err := idl.ParseMemory(value)
		s.changes = append(s.changes, func(to *Settings) { to.MaxDisk = bytes })
		return err
	case "allow-user-policy":
		allow, err := scalar.ParseBool(value)
		s.changes = append(s.changes, func(to *Settings) { to.AllowUserPolicy = allow })
		return err
	case "unschedulable-timeout":
		timeout, err := parseDuration(value)
		s.changes = append(s.changes, func(to *Settings) { to.UnschedulableTimeout = timeout })
		return err
	case "history-ttl":
		ttl, err := parseDuration(value)
		if err == nil && ttl == 0 {
			return errors.New("must be above zero, such as 30d")
		}
		p.config.HistoryTTL = ttl
		return err
	}
	return nil
}

// parseDuration also takes days and weeks, as Prometheus writes them.
func parseDuration(value string) (time.Duration, error) {
	if duration, err := model.ParseDuration(value); err == nil {
		return time.Duration(duration), nil
	}
	if scalar.IsDecimal(value) {
		return 0, errors.New("needs a unit, as in 30s or 30d")
	}
	return scalar.ParseDuration(value)
}

// text writes a scalar as a user would, and anything else as JSON.
func text(value any) string {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	if encoded, err := json.Marshal(value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value)
}
