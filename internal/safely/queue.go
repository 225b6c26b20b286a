package safely

import (
	"context"

	"k8s.io/client-go/util/workqueue"
)

// Serve starts workers that call do for each item in the queue. They and the queue stop when ctx ends.
func Serve[T comparable](ctx context.Context, what string, queue workqueue.TypedInterface[T], workers int, do func(T)) {
	context.AfterFunc(ctx, queue.ShutDown)
	for range workers {
		go func() {
			for item, closed := queue.Get(); !closed && ctx.Err() == nil; item, closed = queue.Get() {
				Run(ctx, what, func() { do(item) })
				queue.Done(item)
			}
		}()
	}
}
