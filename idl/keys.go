package idl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// Policy is one layer of an OOM policy, or several merged. Nil means that no layer is set.
type Policy = flyteoomv1.RetryOnOOM

const (
	// DefaultFactor applies when no layer sets factor.
	DefaultFactor float32 = 2
	// LongestDelay bounds delay and max-delay.
	LongestDelay = 24 * time.Hour

	largestFactor = 10
	mostRetries   = 10
	mostHeadroom  = 200
)

// policyKey ties a key of the text form to its proto field.
type policyKey struct {
	name      string
	parse     func(policy *Policy, written entry) error
	format    func(policy *Policy) (written entry, set bool)
	takesList bool
}

// policyKeys is in canonical order.
var policyKeys = []policyKey{
	plainKey("factor", parseFactor, func(p *Policy) (string, bool) {
		return scalar.FormatFactor(p.GetFactor()), p.Factor != nil
	}),
	plainKey("limit", parseLimit, func(p *Policy) (string, bool) { return p.GetLimit(), p.Limit != nil }),
	plainKey("retries", parseRetries, func(p *Policy) (string, bool) {
		return fmt.Sprint(p.GetRetries()), p.Retries != nil
	}),
	listKey("exceptions", parseExceptions, func(p *Policy) ([]string, bool) {
		return p.GetExceptions().GetNames(), p.GetExceptions() != nil
	}),
	listKey("messages", parseMessages, func(p *Policy) ([]string, bool) {
		return p.GetMessages().GetValues(), p.GetMessages() != nil
	}),
	listKey("exit-codes", parseExitCodes, formatExitCodes),
	boolKey("sigkill", func(p *Policy) **bool { return &p.Sigkill }),
	boolKey("only-oom", func(p *Policy) **bool { return &p.OnlyOom }),
	delayKey("delay", func(p *Policy) **durationpb.Duration { return &p.Delay }),
	delayKey("max-delay", func(p *Policy) **durationpb.Duration { return &p.MaxDelay }),
	plainKey("learn", parseLearn, formatLearn),
	boolKey("learn-cpu", func(p *Policy) **bool { return &p.LearnCpu }),
	listKey("scales-with", parseInputNames, func(p *Policy) ([]string, bool) {
		return p.GetScalesWith().GetValues(), p.GetScalesWith() != nil
	}),
	plainKey("headroom", parseHeadroom, func(p *Policy) (string, bool) {
		return fmt.Sprint(p.GetHeadroom()), p.Headroom != nil
	}),
	boolKey("resize", func(p *Policy) **bool { return &p.Resize }),
	boolKey("enabled", func(p *Policy) **bool { return &p.Enabled }),
}

func plainKey(name string, parse func(*Policy, string) error, format func(*Policy) (string, bool)) policyKey {
	return policyKey{
		name:  name,
		parse: func(policy *Policy, written entry) error { return parse(policy, written.value) },
		format: func(policy *Policy) (entry, bool) {
			value, set := format(policy)
			return entry{key: name, value: value}, set
		},
	}
}

func parseFactor(policy *Policy, value string) error {
	factor, err := strconv.ParseFloat(value, 32)
	if err != nil || !scalar.IsDecimal(value) || factor <= 1 || factor > largestFactor {
		return fmt.Errorf("must be a number above 1 and at most %d, such as 2", largestFactor)
	}
	policy.Factor = proto.Float32(float32(factor))
	return nil
}

func parseLimit(policy *Policy, value string) error {
	if _, err := ParseMemory(value); err != nil {
		return err
	}
	policy.Limit = proto.String(compactMemory(value))
	return nil
}

func parseRetries(policy *Policy, value string) error {
	retries, err := strconv.ParseUint(value, 10, 32)
	if err != nil || retries > mostRetries {
		return fmt.Errorf("must be a whole number from 0 to %d", mostRetries)
	}
	policy.Retries = proto.Uint32(uint32(retries))
	return nil
}

func parseHeadroom(policy *Policy, value string) error {
	headroom, err := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(value, "%")), 10, 32)
	if err != nil || headroom > mostHeadroom {
		return fmt.Errorf("must be a whole percentage from 0 to %d, such as 20", mostHeadroom)
	}
	policy.Headroom = proto.Uint32(uint32(headroom))
	return nil
}

func parseLearn(policy *Policy, value string) error {
	switch strings.ToLower(value) {
	case "off", "false": // YAML 1.1 reads a bare off as false.
		policy.Learn = flyteoomv1.Learn_LEARN_OFF.Enum()
	case "raise":
		policy.Learn = flyteoomv1.Learn_LEARN_RAISE.Enum()
	case "fit":
		policy.Learn = flyteoomv1.Learn_LEARN_FIT.Enum()
	case "request":
		policy.Learn = flyteoomv1.Learn_LEARN_REQUEST.Enum()
	default:
		return errors.New("must be request, off, raise or fit")
	}
	return nil
}

func formatLearn(policy *Policy) (string, bool) {
	name := strings.ToLower(strings.TrimPrefix(policy.GetLearn().String(), "LEARN_"))
	return name, policy.GetLearn() != flyteoomv1.Learn_LEARN_UNSPECIFIED
}

func boolKey(name string, field func(*Policy) **bool) policyKey {
	parse := func(policy *Policy, text string) error {
		value, err := scalar.ParseBool(text)
		if err == nil {
			*field(policy) = &value
		}
		return err
	}
	format := func(policy *Policy) (string, bool) {
		value := *field(policy)
		return strconv.FormatBool(value != nil && *value), value != nil
	}
	return plainKey(name, parse, format)
}

func delayKey(name string, field func(*Policy) **durationpb.Duration) policyKey {
	parse := func(policy *Policy, text string) error {
		value, err := scalar.ParseDuration(text)
		if err != nil {
			return err
		}
		if value > LongestDelay {
			return errors.New("must be at most " + scalar.FormatDuration(LongestDelay))
		}
		*field(policy) = durationpb.New(value)
		return nil
	}
	format := func(policy *Policy) (string, bool) {
		value := *field(policy)
		return scalar.FormatDuration(value.AsDuration()), value != nil
	}
	return plainKey(name, parse, format)
}
