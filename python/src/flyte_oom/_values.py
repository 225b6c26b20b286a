"""One reader for each kind of policy value.

A reader takes text or a Python value. It returns the normal form, or raises a ValueError that
says the fix.
"""

import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from flyte_oom import _duration, _quantity

_EXCEPTION_NAME = re.compile(r"[^\W\d][\w$]*(?:(?:\.|::)[^\W\d][\w$]*)*")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def factor(value: object) -> float:
    with suppress(ValueError, OverflowError):
        # The plugin keeps a 32-bit float, in which 1.00000001 is 1.
        stored = _float32(float(str(value)))
        if 1 < stored <= 10:
            roundings = (float(f"{stored:.{digits}g}") for digits in range(1, 10))
            return next(number for number in roundings if _float32(number) == stored)
    raise ValueError("must be a number above 1 and at most 10")


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def limit(value: object) -> str:
    text = re.sub(r" +(?=[A-Za-z]+$)", "", str(value).strip())
    size = _quantity.to_bytes(text)
    if size >= 2**63:
        raise ValueError("too large")
    if size < _quantity.MEBIBYTE:
        hint = f"; did you mean {text}Gi?" if size > 0 and text[-1].isdigit() else ""
        raise ValueError(f"must be at least 1Mi{hint}")
    return text


def exceptions(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [name for name in value.split("|") if name.strip()]
    if not isinstance(value, Iterable):
        raise ValueError("must be a list of exception classes or names")
    return tuple(_exception_name(item) for item in value)


def _exception_name(item: object) -> str:
    if isinstance(item, type) and issubclass(item, Exception):
        # As a traceback prints it, since the plugin matches tracebacks by name.
        bare = item.__module__ in ("builtins", "__main__") or "<locals>" in item.__qualname__
        item = item.__name__ if bare else f"{item.__module__}.{item.__qualname__}"
    if isinstance(item, str) and _EXCEPTION_NAME.fullmatch(item.strip()):
        return item.strip()
    raise ValueError(f"{item!r} is not an exception class or a name such as pkg.TooBigError")


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise ValueError("must be true or false") from None


def delay(value: object) -> timedelta:
    if not isinstance(value, timedelta):
        value = _duration.from_text("".join(str(value).split()))
    if not timedelta() <= value <= timedelta(hours=24):
        raise ValueError("must be between 0s and 24h")
    return value


def learn(value: object) -> str:
    mode = str(value).strip().lower()
    if mode == "false":  # YAML 1.1 reads a bare off as false.
        return "off"
    if mode not in ("off", "raise", "fit"):
        raise ValueError("must be off, raise or fit")
    return mode


def to_text(value: object) -> str:
    """Write a value that one of the readers returned."""
    match value:
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case tuple():
            return "|".join(value)
        case timedelta():
            return _duration.to_text(value)
        case _:
            return str(value)
