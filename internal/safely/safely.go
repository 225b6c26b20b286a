// Package safely keeps a bug in this project from ending propeller.
package safely

import (
	"context"
	"runtime/debug"

	"github.com/flyteorg/flyte/flytestdlib/logger"
)

// Run calls f and reports whether it returned. It logs a panic and does not pass it on.
func Run(ctx context.Context, what string, f func()) (returned bool) {
	defer func() {
		if cause := recover(); cause != nil {
			logger.Errorf(ctx, "flyte-oom: panic while %s: %v\n%s", what, cause, debug.Stack())
		}
	}()
	f()
	return true
}
