"""One reader for each kind of policy value.

A reader takes text or a Python value. It returns the normal form, or raises a ValueError that
says the fix.
"""

import math
import re
import struct
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from flyte_oom import _duration, _quantity
from flyte_oom._text import split_list, trim, unquote

_DECIMAL = re.compile(r"\+?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Control characters, line breaks, and what a YAML reader would refuse.
_NOT_ONE_LINE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_LONGEST_DELAY = _duration.to_nanoseconds("24h")


def factor(value: object) -> float:
    text = trim(str(value))
    if _DECIMAL.fullmatch(text) and float(text) < 11:
        # The plugin keeps a 32-bit float, in which 1.00000001 is 1.
        stored = _nearest_float32(text)
        if 1 < stored <= 10:
            roundings = (float(f"{stored:.{digits}g}") for digits in range(1, 10))
            return next(number for number in roundings if _float32(number) == stored)
    raise ValueError("must be a number above 1 and at most 10, such as 2")


def _nearest_float32(text: str) -> float:
    # float() may round onto the midpoint of two 32-bit floats; step back to the text's side.
    number = float(text)
    side = int(Decimal(text).compare(Decimal(number)))
    return _float32(math.nextafter(number, number + side))


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def limit(value: object) -> str:
    text = trim(str(value))
    number, _, unit = text.partition(" ")
    if not re.search("[0-9]", unit):  # "16 Gi" loses its space, but "1 6Gi" stays a mistake.
        text = number + trim(unit)
    size = _quantity.to_bytes(text)
    if size >= 2**63 - 1:
        raise ValueError("too large; use less than 8Ei")
    if size >= _quantity.MEBIBYTE:
        return text
    if size > 0 and text.replace(".", "").isdecimal():
        raise ValueError(f"a bare number is bytes, and the least is 1Mi; did you mean {text}Gi?")
    raise ValueError("must be at least 1Mi")


def retries(value: object) -> int:
    return _whole_number(value, 0, 10, "a whole number")


def _whole_number(value: object, least: int, most: int, kind: str) -> int:
    digits = re.fullmatch("0*([0-9]{1,9})", trim(str(value)))
    if not digits or not least <= int(digits[1]) <= most:
        raise ValueError(f"must be {kind} from {least} to {most}")
    return int(digits[1])


def exceptions(value: object) -> tuple[str, ...]:
    if not isinstance(value, Iterable):
        raise ValueError("must be a list of exception classes or names")
    text = value if isinstance(value, str) else "|".join(map(_exception_name, value))
    names = tuple(filter(None, map(unquote, text.split("|"))))
    for name in names:
        if not all(map(_is_identifier, re.split(r"\.|::", name))):
            raise _not_an_exception(name)
    return names


def _exception_name(item: object) -> str:
    if isinstance(item, str):
        return item
    if not (isinstance(item, type) and issubclass(item, Exception)):
        raise _not_an_exception(item)
    # As a traceback prints it, since the plugin matches tracebacks by name.
    bare = item.__module__ in ("builtins", "__main__") or "<locals>" in item.__qualname__
    return item.__name__ if bare else f"{item.__module__}.{item.__qualname__}"


def _is_identifier(word: str) -> bool:
    # Java puts a $ in the name of a nested class.
    return bool(re.fullmatch(r"\w[\w$]*", word)) and (word[0].isalpha() or word[0] == "_")


def _not_an_exception(item: object) -> ValueError:
    return ValueError(f"{item!r} is not an exception class or a name such as pkg.TooBigError")


def messages(value: object) -> tuple[str, ...]:
    # In Python, one string is one message, even if it holds a |.
    texts = _entries([value] if isinstance(value, str) and value else value)
    for text in texts:
        if not isinstance(text, str):
            raise ValueError(f"{text!r} is not text; write a part of the error, in quotes")
        if _NOT_ONE_LINE.search(text):
            raise ValueError(f"{text!r} must be one line, with no control characters")
    if "" in texts:
        raise ValueError("an empty message would match every failure; remove it")
    return texts


def exit_codes(value: object) -> tuple[int, ...]:
    codes = _entries(value)
    if "" in codes:
        raise ValueError("an entry is empty; write exit codes such as 128|134")
    return tuple(_whole_number(code, 1, 255, "exit codes") for code in codes)


def _entries(value: object) -> tuple[Any, ...]:
    if isinstance(value, str):
        value = split_list(value)
    items = value if isinstance(value, Iterable) and not isinstance(value, bytes) else [value]
    return tuple(trim(item) if isinstance(item, str) else item for item in items)


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[trim(str(value)).lower()]
    except KeyError:
        raise ValueError("must be true or false") from None


def delay(value: object) -> timedelta | str:
    length = _duration.to_nanoseconds(value if isinstance(value, timedelta) else trim(str(value)))
    if length < 0:
        raise ValueError("must not be negative")
    if length > _LONGEST_DELAY:
        raise ValueError("must be at most 24h")
    # A timedelta cannot hold nanoseconds, so such a delay stays text.
    return _duration.to_text(length) if length % 1000 else timedelta(microseconds=length // 1000)


def learn(value: object) -> str:
    mode = trim(str(value)).lower()
    if mode == "false":  # YAML 1.1 reads a bare off as false.
        return "off"
    if mode not in ("off", "raise", "fit", "request"):
        raise ValueError("must be request, off, raise or fit")
    return mode


def input_names(value: object) -> tuple[str, ...]:
    names = _entries(value)
    for name in names:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not an input name; name a parameter, such as reads")
    return names


def headroom(value: object) -> int:
    return _whole_number(trim(str(value)).removesuffix("%"), 0, 200, "a whole percentage")


def to_text(value: object) -> str:
    """Write a value that one of the readers returned."""
    match value:
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case tuple():
            return "|".join(map(str, value))
        case timedelta():
            return _duration.to_text(_duration.to_nanoseconds(value))
        case _:
            return str(value)
