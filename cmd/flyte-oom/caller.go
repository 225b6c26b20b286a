package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	mostTries  = 3
	retryPause = 200 * time.Millisecond
)

var passingFaults = []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Internal, codes.Aborted,
	codes.Unknown, codes.DeadlineExceeded}

// mayPass is false for a failed login, which is no answer from flyteadmin.
func mayPass(err error) bool {
	answer, fromServer := status.FromError(err)
	return fromServer && slices.Contains(passingFaults, answer.Code())
}

// caller bounds and retries the calls to flyteadmin.
type caller struct {
	timeout  time.Duration
	clientID string
}

func (c caller) intercept(ctx context.Context, method string, in, out any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// A login ignores the context, so one that hangs is left behind.
	done := make(chan error, 1)
	go func() {
		err := invoke(ctx, method, in, out, conn, opts...)
		for try := 1; try < mostTries && mayPass(err) && ctx.Err() == nil; try++ {
			time.Sleep(time.Duration(try) * retryPause)
			err = invoke(ctx, method, in, out, conn, opts...)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return c.inPlainWords(err)
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		return status.Errorf(codes.DeadlineExceeded, "no answer and no login within --timeout, which is %s", c.timeout)
	}
}

func (c caller) inPlainWords(err error) error {
	var refused *oauth2.RetrieveError
	if errors.As(err, &refused) && refused.Response.StatusCode < http.StatusInternalServerError {
		return fmt.Errorf("the login as %s was refused (%s); check admin.clientId and its secret in the config file",
			c.clientID, cmp.Or(refused.ErrorCode, refused.Response.Status))
	}
	return err
}
