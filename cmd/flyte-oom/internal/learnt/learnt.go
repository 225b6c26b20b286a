// Package learnt opens the history from outside propeller, and says what follows from it.
package learnt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
	"github.com/flyteorg/flyte/flytestdlib/storage"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/check"
	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// Store is the history of one Flyte installation.
type Store struct {
	files  history.Files
	config *settings.Config
}

// Flyte's store panics without these, and if they are set twice.
var setMetricKeys = sync.OnceFunc(func() { labeled.SetMetricKeys(contextutils.ProjectKey) })

// Open connects to the metadata store that propeller's configuration names.
func Open(ctx context.Context, propeller *check.PropellerConfig) (Store, error) {
	section, _ := propeller.Get("plugins", "oom").(map[string]any)
	parsed, err := settings.Parse(section)
	if err != nil {
		return Store{}, err
	}
	// Flyte's default would be a bucket on S3.
	if propeller.Get("storage", "type") == nil {
		return Store{}, errors.New("found no storage.type; give the file that has the section storage too. With the " +
			"chart's storage.secretName, that is a Secret")
	}
	storeConfig := *storage.GetConfig()
	if err := mapSection(propeller.Get("storage"), &storeConfig); err != nil {
		return Store{}, fmt.Errorf("bad section storage: %w", err)
	}
	storeConfig.Cache = storage.CachingConfig{}
	setMetricKeys()
	store, err := storage.NewDataStoreWithContext(ctx, &storeConfig, promutils.NewTestScope())
	if err != nil {
		return Store{}, fmt.Errorf("opening the metadata store: %w", err)
	}
	prefix, isSet := propeller.Get("propeller", "metadata-prefix").(string)
	if !isSet {
		prefix = "metadata/propeller"
	}
	return Store{history.FilesIn(ctx, store, prefix), parsed}, nil
}

// mapSection does what Flyte's loader does, which takes any scalar for a setting of the storage driver.
func mapSection(section any, into *storage.Config) error {
	values, _ := section.(map[string]any)
	stow, _ := values["stow"].(map[string]any)
	driver, _ := stow["config"].(map[string]any)
	for key, value := range driver {
		driver[key] = fmt.Sprint(value)
	}
	encoded, err := json.Marshal(section)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Task is what has been learnt about a task at one declared size.
type Task struct {
	Task string `json:"task"`
	// Map means the task's runs as elements of a map, which have a history of their own.
	Map bool `json:"map,omitempty"`
	// Group and Replicas are set for a job.
	Group    string `json:"group,omitempty"`
	Replicas int    `json:"replicas,omitempty"`
	Declared string `json:"declared"`
	// Runs counts those that the Observations come from.
	Runs int `json:"runs"`
	// Policy is the one that NextStart assumes. The history does not hold the task's own.
	Policy    string `json:"policy"`
	NextStart string `json:"nextStart"`
	// NextRequest is set under learn=request, for a task whose declared request is its limit.
	NextRequest string `json:"nextRequest,omitempty"`
	// TypicalCPU is the mean use that learning follows, and NextCPU the request under learn-cpu=true.
	TypicalCPU string `json:"typicalCpu,omitempty"`
	NextCPU    string `json:"nextCpu,omitempty"`
	// HighestPeak has no margin in it. PeakSource is "task", "prometheus" or "metrics-api".
	HighestPeak  string        `json:"highestPeak,omitempty"`
	PeakSource   sizing.Source `json:"peakSource,omitempty"`
	Grounds      string        `json:"grounds"`
	Observations []Observation `json:"observations"`
	// Assumes lists what NextStart rests on and the history does not hold.
	Assumes []string `json:"assumes,omitempty"`
	// Error says why the file could not be read.
	Error string `json:"error,omitempty"`

	stored history.Stored
}

// Observation is one attempt.
type Observation struct {
	At      time.Time `json:"at"`
	Outcome string    `json:"outcome"`
	// Retry is false for the first attempt of a run.
	Retry   bool   `json:"retry,omitempty"`
	Size    string `json:"size"`
	Peak    string `json:"peak,omitempty"`
	Sampled bool   `json:"sampled,omitempty"`
	Input   string `json:"input,omitempty"`
	// WorkingSet is from the metrics API.
	WorkingSet  string `json:"workingSet,omitempty"`
	CPUUsed     string `json:"cpuUsed,omitempty"`
	CPURequest  string `json:"cpuRequest,omitempty"`
	DeclaredCPU string `json:"declaredCpu,omitempty"`
}

// Read takes the task's policy, which may be nil, over the operator's default. If neither sets learn, it
// assumes learn=fit.
func (s Store) Read(ctx context.Context, scope settings.Scope, policy *idl.Policy, now time.Time) ([]Task, error) {
	files, err := s.files.List(ctx, scope.Project, scope.Domain, scope.Task, now, s.config.HistoryTTL)
	tasks := []Task{}
	for _, stored := range files {
		if len(stored.Entries) > 0 || stored.Err != nil {
			scope.Task = stored.Task
			tasks = append(tasks, describe(stored, s.config.At(scope), policy))
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.stored.Task, b.stored.Task), cmp.Compare(a.Group, b.Group),
			cmp.Compare(a.stored.Declared, b.stored.Declared))
	})
	return tasks, err
}

func describe(stored history.Stored, applied settings.Settings, own *idl.Policy) Task {
	task := Task{
		Task: taskname.Plain(stored.Task), Declared: idl.FormatMemory(stored.Declared), Observations: []Observation{},
		Map: taskname.Plain(stored.Task) != stored.Task, Group: stored.Group, Replicas: stored.Replicas, stored: stored,
	}
	if stored.Err != nil {
		task.Error = stored.Err.Error()
		return task
	}
	// A policy that has been parsed and formatted again has no error.
	resolved, _ := applied.Resolve(settings.UserLayers{TaskConfig: idl.FormatPolicy(own)})
	policy := idl.MergePolicies(&idl.Policy{Learn: flyteoomv1.Learn_LEARN_FIT.Enum()}, resolved.Policy)
	if resolved.Policy != nil && !idl.Enabled(resolved.Policy) {
		policy.Enabled = ptr.To(false)
	}
	// The next input is not known, so the latest one stands in.
	latest := stored.Entries[len(stored.Entries)-1]
	known := history.Known(stored.Entries, learn.Input{Amount: latest.Input, Of: latest.InputOf})
	id := sizing.ContainerID{Group: stored.Group}
	start := engine.Start{
		Round: engine.Round{
			Policy: policy, Ceilings: sizing.Ceilings{Memory: applied.Ceiling(policy, 0)}, Limits: engine.NoLimits,
		},
		Declared: sizing.Sizes{id: {Request: stored.Declared, Limit: stored.Declared}},
	}
	switch {
	case applied.Mode != settings.Enforce:
		task.Grounds = "the operator's mode is " + string(applied.Mode)
	case !idl.Enabled(policy):
		task.Grounds = "its policy is switched off"
	case learn.Enabled(policy):
		start.Histories = engine.Histories{id: known}
		task.Assumes = assumptions(resolved.Policy, own, known)
	}
	for _, entry := range stored.Entries {
		start.DeclaredCPU = cmp.Or(int64(entry.CPU.Declared), start.DeclaredCPU)
	}
	next := start.Plan()
	task.TypicalCPU = idl.FormatCPU(known.CPURequest(start.DeclaredCPU).Typical)
	if next.DeclaredCPU > 0 {
		task.NextCPU = idl.FormatCPU(next.CPU)
		task.Assumes = append(task.Assumes, "that the task has no timeout and no GPU")
	}
	task.Runs = known.Runs
	task.Policy = idl.FormatPolicy(policy)
	task.NextStart = next.Sizes[id].String()
	if engine.LearnsRequest(policy) && start.Histories != nil && id == sizing.Primary {
		task.NextRequest = idl.FormatMemory(next.Sizes[sizing.Primary].Request)
	}
	highest := slices.MaxFunc(known.Observations, func(a, b learn.Observation) int {
		return cmp.Compare(a.Peak.Bytes, b.Peak.Bytes)
	}).Peak
	task.HighestPeak, task.PeakSource = highest.Figure(), highest.Source
	if next.Grounds != nil {
		task.Grounds = next.Grounds()
	}
	for _, entry := range stored.Entries {
		var input string
		if entry.Input > 0 {
			input = learn.Input{Amount: entry.Input, Of: entry.InputOf}.String()
		}
		task.Observations = append(task.Observations, Observation{
			At:          time.UnixMilli(entry.AtMs).UTC(),
			Outcome:     string(entry.Outcome),
			Retry:       entry.Retry,
			Size:        idl.FormatMemory(entry.Size),
			Peak:        idl.FormatMemory(sizing.WholeMi(entry.Peak)),
			Sampled:     entry.Sampled,
			Input:       input,
			WorkingSet:  idl.FormatMemory(sizing.WholeMi(entry.WorkingSet)),
			CPUUsed:     idl.FormatCPU(int64(entry.CPU.Used)),
			CPURequest:  idl.FormatCPU(int64(entry.CPU.Requested)),
			DeclaredCPU: idl.FormatCPU(int64(entry.CPU.Declared)),
		})
	}
	return task
}

func assumptions(policy, own *idl.Policy, known learn.History) (all []string) {
	if policy == nil || policy.Learn == nil {
		all = append(all, "learn=fit, although no policy that was given sets learn; without it, a task starts as declared")
	}
	if own == nil {
		all = append(all, "that the task has no policy of its own; give that with --policy")
	}
	if known.Input.Amount > 0 {
		all = append(all, "an input as large as the latest")
	}
	return append(all, "that the task requests its whole limit, may be retried, and stays below the platform's limit")
}

// Projects lists the projects and domains that have a history, as "project/domain".
func (s Store) Projects(ctx context.Context) ([]string, error) { return s.files.Projects(ctx) }

// Forget empties the histories that Read gave for one task.
func (s Store) Forget(ctx context.Context, scope settings.Scope, tasks []Task, now time.Time) error {
	if len(tasks) == 0 {
		return fmt.Errorf("nothing has been learnt about %q in %s/%s; leave out the name to list the tasks", scope.Task,
			scope.Project, scope.Domain)
	}
	for _, task := range tasks {
		if err := s.files.Forget(ctx, task.stored, now); err != nil {
			return fmt.Errorf("forgetting %s: %w", task.Task, err)
		}
	}
	return nil
}
