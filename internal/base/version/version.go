// Package version says which flyte-oom this is.
package version

import "runtime/debug"

// released is set by the linker in make image and make release.
var released string

// String falls back on what Go knows of the module, which may be a dependency of another program.
func String() string {
	if released != "" {
		return released
	}
	if info, known := debug.ReadBuildInfo(); known {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/flyte-oom/flyte-oom" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(unknown)"
}
