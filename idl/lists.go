package idl

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

func listKey(name string, parse func(*Policy, []string) error, format func(*Policy) ([]string, bool)) policyKey {
	return policyKey{
		name: name, takesList: true,
		parse: func(policy *Policy, written entry) error { return parse(policy, written.list()) },
		format: func(policy *Policy) (entry, bool) {
			items, set := format(policy)
			return entry{name, strings.Join(items, "|"), items}, set
		},
	}
}

func listKeys() (names []string) {
	for _, key := range policyKeys {
		if key.takesList {
			names = append(names, key.name)
		}
	}
	return names
}

var exceptionNamePattern = regexp.MustCompile(`^[\pL_][\pL\pN_$]*((\.|::)[\pL_][\pL\pN_$]*)*$`)

func parseExceptions(policy *Policy, items []string) error {
	names := &flyteoomv1.ExceptionNames{}
	for name := range strings.SplitSeq(strings.Join(items, "|"), "|") {
		if name = unquote(name); name == "" {
			continue
		}
		if !exceptionNamePattern.MatchString(name) {
			return fmt.Errorf("%q is not a class name; write names such as MyError|java.lang.OutOfMemoryError",
				scalar.Shorten(name))
		}
		names.Names = append(names.Names, name)
	}
	policy.Exceptions = names
	return nil
}

func parseMessages(policy *Policy, items []string) error {
	// YAML, which reads the JSON form too, refuses or changes these.
	breaksLine := func(r rune) bool {
		return unicode.IsControl(r) || strings.ContainsRune("\u2028\u2029\ufeff\ufffe\uffff", r)
	}
	messages := &flyteoomv1.Texts{}
	for _, item := range items {
		switch item = strings.TrimSpace(item); {
		case item == "":
			return errors.New("an empty entry would match every error; remove it, or write messages= alone to clear the list")
		case strings.ContainsFunc(item, breaksLine) || !utf8.ValidString(item):
			return fmt.Errorf("%q must be one line of plain text; take a part of it", scalar.Shorten(item))
		}
		messages.Values = append(messages.Values, item)
	}
	policy.Messages = messages
	return nil
}

func parseExitCodes(policy *Policy, items []string) error {
	codes := &flyteoomv1.ExitCodes{}
	for _, item := range items {
		item = strings.TrimSpace(item)
		switch code, err := strconv.ParseUint(item, 10, 8); {
		case item == "":
			return errors.New("an entry is empty; write codes such as 128|134")
		case err != nil || code == 0:
			return fmt.Errorf("%q must be a whole number from 1 to 255; a process that signal N ends has 128+N",
				scalar.Shorten(item))
		default:
			codes.Codes = append(codes.Codes, uint32(code))
		}
	}
	policy.ExitCodes = codes
	return nil
}

func formatExitCodes(policy *Policy) (items []string, set bool) {
	for _, code := range policy.GetExitCodes().GetCodes() {
		items = append(items, fmt.Sprint(code))
	}
	return items, policy.GetExitCodes() != nil
}

var inputNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseInputNames(policy *Policy, items []string) error {
	names := &flyteoomv1.Texts{}
	for _, item := range items {
		if item = strings.TrimSpace(item); !inputNamePattern.MatchString(item) {
			return fmt.Errorf("%q is not an input name; write the task's parameters, such as reads|reference",
				scalar.Shorten(item))
		}
		names.Values = append(names.Values, item)
	}
	policy.ScalesWith = names
	return nil
}
