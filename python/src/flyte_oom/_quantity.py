"""Kubernetes memory quantities."""

import math
import re
from fractions import Fraction

MEBIBYTE = 2**20

_UNITS: dict[str, int] = {
    "": 1,
    **{unit: 1000**power for power, unit in enumerate("kMGTPE", start=1)},
    **{f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", start=1)},
}
# The exponent is short so that hostile text cannot ask for a huge integer.
_QUANTITY = re.compile(r"(\d{1,30}(?:\.\d{1,30})?)(?:([eE]\+?\d{1,2})|([A-Za-z]*))", re.ASCII)
_MISSPELT_UNIT = re.compile(r"([kmgtpe])i?b?", re.IGNORECASE)


def to_bytes(text: str) -> int:
    """Return the bytes in a quantity such as 16Gi, or raise a ValueError that says the fix."""
    match = _QUANTITY.fullmatch(text)
    if match:
        number, exponent, unit = match.groups(default="")
        if unit in _UNITS:
            return math.ceil(Fraction(number + exponent) * _UNITS[unit])
        if misspelt := _MISSPELT_UNIT.fullmatch(unit):
            raise ValueError(f"not a memory unit; did you mean {number}{misspelt[1].upper()}i?")
    raise ValueError("must be a positive amount of memory, such as 512Mi or 16Gi")
