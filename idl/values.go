package idl

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseBool reads true or false, also as YAML 1.1 spells them.
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	default:
		return false, errors.New("must be true or false")
	}
}

var decimalPattern = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)

// ParseDuration reads a duration such as "30s" that is not negative.
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	switch {
	case err != nil && decimalPattern.MatchString(text):
		return 0, fmt.Errorf("needs a unit; did you mean %ss?", shorten(text))
	case err != nil:
		return 0, errors.New("must be a duration such as 30s, 5m or 1h")
	case duration < 0:
		return 0, errors.New("must not be negative")
	default:
		return duration, nil
	}
}

// FormatDuration writes a duration without zero parts: "5m", not "5m0s".
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func FormatDuration(duration time.Duration) string {
	text := duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// FormatFactor writes the shortest decimal that reads back as factor: "1.2", not "1.2000000477".
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func FormatFactor(factor float32) string {
	return strconv.FormatFloat(float64(factor), 'f', -1, 32)
}
