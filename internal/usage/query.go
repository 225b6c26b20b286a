package usage

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// longestQuery is just within what VictoriaMetrics takes.
	longestQuery = 16_000
	// usualSpan is the most time that a query covers, unless one of its pods ran for half of that or more.
	usualSpan = 6 * time.Hour
	// mostSteps are in one query, where older VictoriaMetrics allows 30,000. A longer time takes several queries.
	mostSteps = 25_000
	// longestSpan bounds those. A pod's earlier samples are left out.
	longestSpan = 90 * 24 * time.Hour
	// presence shows when a container was sampled, whatever the query is.
	presence = `timestamp(container_memory_working_set_bytes{$selector})`
	cpuTime  = `container_cpu_usage_seconds_total{$selector}`
	// slack allows for the clocks of nodes, which date the samples. It also keeps a query clear of the last
	// 30 seconds, which VictoriaMetrics hides from a query about now.
	slack = 5 * time.Minute
)

// PodPeriod is a pod and the time to ask about. With no Namespace, a query looks in all.
type PodPeriod struct {
	Namespace, Name string
	From, To        time.Time
}

// Batch returns how many of the first pods go into one call of Peaks. That is at least one, if there are any.
func (c *Client) Batch(pods []PodPeriod) int {
	if len(pods) == 0 {
		return 0
	}
	const widerNumbers = 100
	room := longestQuery - widerNumbers - len(c.peaksQuery(pods[:1], usualSpan))
	namespaces := map[string]bool{pods[0].Namespace: true}
	span := pods[0]
	longest := span.To.Sub(span.From)
	for i, pod := range pods[1:] {
		room -= c.cost(pod.Name)
		if !namespaces[pod.Namespace] {
			room -= c.cost(pod.Namespace)
			namespaces[pod.Namespace] = true
		}
		span = span.widened(pod)
		longest = max(longest, pod.To.Sub(pod.From))
		if room < 0 || span.To.Sub(span.From) > min(max(usualSpan, 2*longest), longestSpan) {
			return i + 1
		}
	}
	return len(pods)
}

// cost is at least the bytes that one more name adds to a query.
func (c *Client) cost(name string) int {
	const others = 3 // They are presence twice, and cpuTime.
	return (len(strconv.Quote(regexp.QuoteMeta(name))) - len(`""`) +
		len("|")) * (strings.Count(c.config.Query, selectorMark) + others)
}

func (p PodPeriod) widened(other PodPeriod) PodPeriod {
	if other.From.Before(p.From) {
		p.From = other.From
	}
	if other.To.After(p.To) {
		p.To = other.To
	}
	return p
}

// step is short enough to meet each sample.
func (c *Client) step() time.Duration { return max(c.config.ShortestRun/6, 100*time.Millisecond) }

// windows yields the end and the length of each query that the pods take, newest first.
func (c *Client) windows(pods []PodPeriod) iter.Seq2[time.Time, time.Duration] {
	span := pods[0]
	for _, pod := range pods {
		span = span.widened(pod)
	}
	return func(yield func(time.Time, time.Duration) bool) {
		end := span.To.Add(slack)
		for left := min(max(span.To.Sub(span.From), 0), longestSpan) + 2*slack; left > 0; {
			window := min(left, mostSteps*c.step())
			if !yield(end, max(window, c.step())) {
				return
			}
			end = end.Add(-window)
			left -= window
		}
	}
}

func (c *Client) peaksQuery(pods []PodPeriod, window time.Duration) string {
	var names, namespaces []string
	for _, pod := range pods {
		names = append(names, pod.Name)
		namespaces = append(namespaces, pod.Namespace)
	}
	over := func(function, expression string) string {
		return fmt.Sprintf("%s_over_time((%s)[%dms:%dms])", function, expression, window.Milliseconds(),
			c.step().Milliseconds())
	}
	selector := matcher("pod", names)
	if !slices.Contains(namespaces, "") {
		selector += "," + matcher("namespace", namespaces)
	}
	return inOne(selector, withUnit("bytes", over("max", c.config.Query)),
		withUnit("seconds", over("max", presence)+" - "+over("min", presence)),
		withUnit("cpu", fmt.Sprintf("max_over_time(%s[%dms])", cpuTime, window.Milliseconds())))
}

// latestQueries is one query, unless the namespaces are too many for that.
func (c *Client) latestQueries(namespaces []string) []string {
	query := inOne(matcher("namespace", namespaces), withUnit("bytes", c.config.Query), withUnit("seconds", presence))
	if len(query) <= longestQuery || len(namespaces) == 1 {
		return []string{query}
	}
	half := len(namespaces) / 2
	return append(c.latestQueries(namespaces[:half]), c.latestQueries(namespaces[half:])...)
}

// withUnit tells the series of an expression from those of the others in its query.
func withUnit(unit, expression string) string {
	return fmt.Sprintf(`label_replace(max by (namespace, pod, container, `+fallbackLabel+`) (%s), "unit", %q, "", "")`,
		expression, unit)
}

func inOne(selector string, expressions ...string) string {
	return strings.ReplaceAll(strings.Join(expressions, " or "), selectorMark, `container!="",container!="POD",`+selector)
}

// matcher quotes the names twice: for the regular expression, and for PromQL.
func matcher(label string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	slices.Sort(quoted)
	return label + "=~" + strconv.Quote(strings.Join(slices.Compact(quoted), "|"))
}
