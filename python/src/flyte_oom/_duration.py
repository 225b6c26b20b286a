"""Durations in Go's notation, which is what the plugin reads."""

import re
from datetime import timedelta
from fractions import Fraction

_MICROSECONDS: dict[str, int | Fraction] = {
    "ns": Fraction(1, 1000),
    "us": 1,
    "µs": 1,
    "ms": 10**3,
    "s": 10**6,
    "m": 60 * 10**6,
    "h": 3600 * 10**6,
}
_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_TERM = re.compile(rf"({_NUMBER})({'|'.join(_MICROSECONDS)})", re.ASCII)
_DURATION = re.compile(rf"[+-]?(?:{_TERM.pattern})+", re.ASCII)


def from_text(text: str) -> timedelta:
    """Read a duration such as 1m30s, or raise a ValueError that says the fix."""
    if text == "0":
        return timedelta()
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"has no unit; did you mean {text}s?")
    if not _DURATION.fullmatch(text):
        raise ValueError("not a duration; write one such as 30s or 5m")
    total = sum(Fraction(number) * _MICROSECONDS[unit] for number, unit in _TERM.findall(text))
    # Saturate, so that an absurd value reaches the caller's range check.
    duration = timedelta(microseconds=min(int(total), 2**63))
    return -duration if text.startswith("-") else duration


def to_text(duration: timedelta) -> str:
    """Write a duration that is not negative as the plugin does, such as 5m or 1m30s."""
    total = duration // timedelta(microseconds=1)
    if total == 0:
        return "0s"
    if total < 10**3:
        return f"{total}µs"
    if total < 10**6:
        return f"{total / 10**3:g}ms"
    hours, rest = divmod(total, 3600 * 10**6)
    minutes, rest = divmod(rest, 60 * 10**6)
    seconds = f"{rest / 10**6:f}".rstrip("0").rstrip(".")
    text = f"{hours}h{minutes}m{seconds}s".removeprefix("0h").removeprefix("0m")
    return re.sub(r"(?<=h)0m0s$|(?<=m)0s$", "", text)
