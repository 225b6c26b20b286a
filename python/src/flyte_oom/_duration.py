"""Durations in Go's notation, such as 1m30s, which is what the plugin reads."""

import re
from datetime import timedelta

_SECOND = 10**9
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_TERM = re.compile(rf"(?=\.?\d)(\d*)(?:\.(\d*))?({'|'.join(_UNITS)})", re.ASCII)
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_TERM.pattern})+)", re.ASCII)


def to_nanoseconds(duration: timedelta | str) -> int:
    """Return the length of a duration, or raise a ValueError that says the fix."""
    if isinstance(duration, timedelta):
        return duration // timedelta(microseconds=1) * 1000
    text = duration.replace(" ", "")
    if not _DURATION.fullmatch(text):
        if _DURATION.fullmatch(f"{text}s") and not re.search("[a-z]", text):
            raise ValueError(f"needs a unit; did you mean {text}s?")
        raise ValueError("must be a duration such as 30s, 5m or 1h")
    total = sum(_term(*term) for term in _TERM.findall(text))
    return -total if text.startswith("-") else total


def _term(whole: str, fraction: str, unit: str) -> int:
    # Twenty digits are past every limit already, and int() refuses thousands of them.
    whole, fraction = whole.lstrip("0")[:20], fraction[:18]
    # Go works out the fraction in floating point, and drops what is below a nanosecond.
    part = int(int(fraction or 0) * (_UNITS[unit] / 10 ** len(fraction)))
    return int(whole or 0) * _UNITS[unit] + part


def to_text(nanoseconds: int) -> str:
    """Write a duration that is not negative as the plugin does, such as 5m or 1m30s."""
    if 0 < nanoseconds < _SECOND:
        unit = next(u for u in ("ms", "\N{MICRO SIGN}s", "ns") if nanoseconds >= _UNITS[u])
        return _decimal(nanoseconds, unit)
    hours, rest = divmod(nanoseconds, _UNITS["h"])
    minutes, rest = divmod(rest, _UNITS["m"])
    text = f"{hours}h{minutes}m{_decimal(rest, 's')}".removeprefix("0h").removeprefix("0m")
    return re.sub(r"(?<=h)0m0s$|(?<=m)0s$", "", text)


def _decimal(nanoseconds: int, unit: str) -> str:
    return f"{nanoseconds / _UNITS[unit]:.9f}".rstrip("0").rstrip(".") + unit
