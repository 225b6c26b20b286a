package idl

import (
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// OrNil returns ps as an error, or nil if it is empty.
//
// Deprecated: Check len(ps).
func (ps Problems) OrNil() error { return ps.orNil() }

// NormalKey spells a key the way that the documentation does: lower case, with "-" for "_".
//
// Deprecated: ParsePolicy takes a key in any spelling.
func NormalKey(key string) string { return scalar.NormalKey(key) }

// UnknownKey is the Detail for a key that is not among known. It suggests a near one.
//
// Deprecated: The error of ParsePolicy has this text.
func UnknownKey(key string, known []string) string { return scalar.UnknownKey(key, known) }

// ParseBool reads true or false, also as YAML 1.1 spells them.
//
// Deprecated: Use ParsePolicy, or strconv.ParseBool.
func ParseBool(text string) (bool, error) { return scalar.ParseBool(text) }

// ParseDuration reads a duration such as "30s" that is not negative.
//
// Deprecated: Use ParsePolicy, or time.ParseDuration.
func ParseDuration(text string) (time.Duration, error) { return scalar.ParseDuration(text) }

// FormatDuration writes a duration without zero parts: "5m", not "5m0s".
//
// Deprecated: Use FormatPolicy.
func FormatDuration(duration time.Duration) string { return scalar.FormatDuration(duration) }

// FormatFactor writes the shortest decimal that reads back as factor: "1.2", not "1.2000000477".
//
// Deprecated: Use FormatPolicy.
func FormatFactor(factor float32) string { return scalar.FormatFactor(factor) }
