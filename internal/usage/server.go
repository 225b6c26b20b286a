package usage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

const timeout = time.Minute

var errPartial = errors.New("the answer is partial, so none of it is used")

// server hides what differs between Prometheus and the servers that have its API. It adds no parameter of
// one server's own, since Google's refuses any that it does not know.
type server struct{ api promv1.API }

func connect(config Config) (server, error) {
	transport, err := promconfig.NewRoundTripperFromConfig(config.HTTP, "flyte-oom")
	if err != nil {
		return server{}, errors.New("bad HTTP settings for Prometheus: " + scalar.WithoutQuoted(err.Error()))
	}
	if region := amazonRegion(config.Address); region != "" {
		transport, err = signed(transport, region)
		if err != nil {
			return server{}, err
		}
	}
	client, err := api.NewClient(api.Config{Address: config.Address, RoundTripper: transport})
	return server{promv1.NewAPI(wholeAnswers{client})}, err
}

// query takes a warning for a partial answer, which is how Thanos tells of one.
func (s server) query(ctx context.Context, query string, at time.Time) (model.Vector, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, warnings, err := s.api.Query(ctx, query, at)
	isAboutTheQuery := func(warning string) bool { return strings.HasPrefix(warning, "PromQL ") }
	warnings = slices.DeleteFunc(warnings, isAboutTheQuery)
	if err == nil && len(warnings) > 0 {
		err = fmt.Errorf("%w: %.200s", errPartial, warnings[0])
	}
	// The URL in such an error may have a token as its user or in its query.
	for failed := new(url.Error); errors.As(err, &failed); {
		err = failed.Err
	}
	if err != nil {
		return nil, fmt.Errorf("asking Prometheus: %w", err)
	}
	vector, _ := value.(model.Vector)
	return vector, nil
}

// wholeAnswers reads the flag of a VictoriaMetrics cluster, which Prometheus's client drops.
type wholeAnswers struct{ api.Client }

func (w wholeAnswers) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, body, err := w.Client.Do(ctx, request)
	if err == nil && bytes.Contains(body, []byte(`"isPartial":true`)) {
		err = errPartial
	}
	return response, body, err
}

var amazonHost = regexp.MustCompile(
	`(?:^|\.)aps-workspaces(?:-fips)?\.([a-z0-9-]+)\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$`)

// amazonRegion is empty for any other server.
func amazonRegion(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	if match := amazonHost.FindStringSubmatch(parsed.Hostname()); match != nil {
		return match[1]
	}
	return ""
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// signed looks for credentials only at the first query.
func signed(next http.RoundTripper, region string) (http.RoundTripper, error) {
	config, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(region))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings for Amazon's Prometheus: %w", err)
	}
	sigV4 := signer.NewSigner()
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		ctx := request.Context()
		credentials, err := config.Credentials.Retrieve(ctx)
		if err != nil {
			return nil, fmt.Errorf("found no AWS credentials to sign with; give a role that has aps:QueryMetrics: %w", err)
		}
		request = request.Clone(ctx)
		var body []byte
		if request.Body != nil {
			body, _ = io.ReadAll(request.Body) // It is in memory.
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
		if err := sigV4.SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(body)), "aps", region,
			time.Now()); err != nil {
			return nil, err
		}
		return next.RoundTrip(request)
	}), nil
}
