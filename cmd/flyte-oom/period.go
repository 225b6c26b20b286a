package main

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
)

const usualPeriod = 30 * 24 * time.Hour

// periodFlags says which executions count.
type periodFlags struct{ since, until string }

func (p *periodFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.since, "since", "",
		"the start of the period: a date such as 2026-01-01, or a time ago such as 12h or 2w (default 30d before its end)")
	cmd.Flags().StringVar(&p.until, "until", "",
		"the end of the period, in the same forms; a date is not itself included (default now)")
}

func (p *periodFlags) parse(now time.Time) (since, until time.Time, err error) {
	// flyteadmin is asked in whole seconds.
	until, err = parseMoment("--until", p.until, now, now.Truncate(time.Second).Add(time.Second))
	if err != nil {
		return since, until, err
	}
	since, err = parseMoment("--since", p.since, now, until.Add(-usualPeriod))
	if err == nil && !since.Before(until) {
		err = fmt.Errorf("the period is empty: --since is %s, which is not before its end at %s",
			since.UTC().Format(time.RFC3339), until.UTC().Format(time.RFC3339))
	}
	return since, until, err
}

func parseMoment(flag, text string, now, unset time.Time) (time.Time, error) {
	if text == "" {
		return unset, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, nil
		}
	}
	if ago, err := model.ParseDuration(text); err == nil && ago > 0 {
		return now.Add(-time.Duration(ago)).Truncate(time.Second), nil
	}
	return time.Time{}, fmt.Errorf("%s is %q, and must be a duration such as 30d or 12h, or a date such as 2026-01-31",
		flag, text)
}
