// Package scalar reads and writes the plain values that policies and settings share.
package scalar

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// ParseBool reads true or false, also as YAML 1.1 spells them.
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
func ParseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	switch {
	case err != nil && decimalPattern.MatchString(text):
		return 0, fmt.Errorf("needs a unit; did you mean %ss?", Shorten(text))
	case err != nil:
		return 0, errors.New("must be a duration such as 30s, 5m or 1h")
	case duration < 0:
		return 0, errors.New("must not be negative")
	default:
		return duration, nil
	}
}

// FormatDuration writes a duration without zero parts: "5m", not "5m0s".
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
func FormatFactor(factor float32) string {
	return strconv.FormatFloat(float64(factor), 'f', -1, 32)
}

// Shorten cuts a text down to what a message can quote.
func Shorten(text string) string {
	const most = 100
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// Cited is another program's message as the end of a sentence of ours. It is empty for no message.
func Cited(message string) string {
	if message == "" {
		return ""
	}
	return ": " + strings.TrimSuffix(message, ".")
}

// NormalKey spells a key the way that the documentation does: lower case, with "-" for "_".
func NormalKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
}

// UnknownKey is the message for a key that is not among known. It suggests a near one.
func UnknownKey(key string, known []string) string {
	for _, candidate := range known {
		if levenshtein.ComputeDistance(Shorten(NormalKey(key)), candidate) <= 2 {
			return "unknown key; did you mean " + candidate + "?"
		}
	}
	return "unknown key; the keys are " + strings.Join(known, ", ")
}

// IsDecimal reports whether the text is a plain number that is not negative.
func IsDecimal(text string) bool { return decimalPattern.MatchString(text) }

var (
	quotedPattern = regexp.MustCompile("`.*`|\"(?:[^\"\\\\]|\\\\.)*\"|\\B'[^']*'")
	// The YAML parser names a key without quotes, and takes password:SECRET for one.
	keyPattern = regexp.MustCompile(`(?s)field .* (not found|already set) in type \S+`)
)

// WithoutQuoted removes what a parser's error quotes from its input, since that may be a secret.
func WithoutQuoted(message string) string {
	message = keyPattern.ReplaceAllString(message, "a key is unknown or repeated; is a space missing after a colon?")
	return quotedPattern.ReplaceAllString(message, "(a value)")
}
