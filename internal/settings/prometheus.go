package settings

import (
	"errors"
	"maps"
	"slices"
	"time"

	promconfig "github.com/prometheus/common/config"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// prometheus reads a URL, or a mapping.
func (p *parser) prometheus(path string, value any) {
	values, isMapping := value.(map[string]any)
	if !isMapping {
		values = map[string]any{"address": value}
	}
	parsed := usage.NewConfig()
	for _, written := range slices.Sorted(maps.Keys(values)) {
		key, shown := scalar.NormalKey(written), text(values[written])
		var err error
		switch key {
		case "address":
			parsed.Address = shown
		case "query":
			parsed.Query, err = shown, usage.CheckQuery(shown)
		case "interval":
			parsed.Interval, err = atLeastASecond(shown)
		case "shortest-run":
			parsed.ShortestRun, err = atLeastASecond(shown)
		case "http":
			var http *promconfig.HTTPClientConfig
			if http, err = promconfig.LoadHTTPConfig(shown); err == nil {
				parsed.HTTP = *http
			} else {
				err = errors.New(scalar.WithoutQuoted(err.Error()))
			}
		default:
			err = errors.New(scalar.UnknownKey(key, prometheusKeys) +
				"; Prometheus's own HTTP settings go under http")
		}
		if err != nil {
			p.report(keyIn(path, written), err.Error())
		}
	}
	if err := usage.CheckAddress(parsed.Address); err != nil {
		p.report(path+".address", err.Error())
	}
	p.config.Prometheus = &parsed
}

func atLeastASecond(value string) (time.Duration, error) {
	duration, err := parseDuration(value)
	if err == nil && duration < time.Second {
		err = errors.New("must be at least 1s")
	}
	return duration, err
}
