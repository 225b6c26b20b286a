package waste

import (
	"fmt"
	"math"
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/flyte-oom/flyte-oom/idl"
)

const unknown = "?"

var english = message.NewPrinter(language.English)

// Size rounds bytes up to what people read easily.
func Size(bytes *int64) string {
	switch {
	case bytes == nil:
		return unknown
	case *bytes >= 10<<30 && *bytes%(1<<30) != 0:
		return strconv.FormatFloat(math.Ceil(float64(*bytes)*10/(1<<30))/10, 'f', 1, 64) + "Gi"
	default:
		return idl.FormatMemory((*bytes + idl.Mi - 1) / idl.Mi * idl.Mi)
	}
}

// number keeps three digits, and at most two decimals.
func number(value *float64) string {
	if value == nil {
		return unknown
	}
	switch size := math.Abs(*value); {
	case size < 1e-9:
		return "0"
	case size < 0.005:
		return "~0"
	case size < 10:
		return english.Sprintf("%.2f", *value)
	case size < 100:
		return english.Sprintf("%.1f", *value)
	default:
		return english.Sprintf("%.0f", *value)
	}
}

// money keeps three digits of a small amount, and the cents of any other below a thousand.
func money(value *float64) string {
	if value == nil {
		return unknown
	}
	decimals := 2
	if size := math.Abs(*value); size >= 1000 {
		decimals = 0
	} else if size > 1e-9 && size < 1 {
		decimals = 2 - int(math.Floor(math.Log10(size)))
	}
	return english.Sprintf("%."+strconv.Itoa(decimals)+"f", *value)
}

// unit is one of memory over time.
type unit struct {
	Name     string
	gibHours float64
}

// unitFor gives the unit in which an amount of GiB-hours is from ten to about ten thousand, if there is one.
func unitFor(amount float64) unit {
	switch size := math.Abs(amount); {
	case size > 0 && size < 10:
		return unit{"MiB-hours", 1.0 / 1024}
	case size < 10*1024:
		return unit{"GiB-hours", 1}
	default:
		return unit{"TiB-hours", 1024}
	}
}

// Of leaves out the unit's name.
func (u unit) Of(gibHours *float64) string {
	if gibHours == nil {
		return unknown
	}
	scaled := *gibHours / u.gibHours
	return number(&scaled)
}

func (u unit) named(gibHours float64) string { return u.Of(&gibHours) + " " + u.Name }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

func share(part, whole *float64) string {
	if part == nil || orZero(whole) <= 0 {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100*math.Abs(*part) / *whole)
}
