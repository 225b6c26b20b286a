"""The out-of-memory policy, and how policies merge.

The operator, a task, a node and an execution can each set a policy. Each of those is a layer, and
a later layer overrides an earlier one key by key.
"""

from __future__ import annotations

import copy
import difflib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal

from flyte_oom import _duration, _syntax, _values
from flyte_oom._text import split_list, trim

ANNOTATION = "flyte-oom/policy"

# In the order of the canonical text.
_READERS: dict[str, Callable[[object], object]] = {
    "factor": _values.factor,
    "limit": _values.limit,
    "retries": _values.retries,
    "exceptions": _values.exceptions,
    "messages": _values.messages,
    "exit_codes": _values.exit_codes,
    "sigkill": _values.boolean,
    "only_oom": _values.boolean,
    "delay": _values.delay,
    "max_delay": _values.delay,
    "learn": _values.learn,
    "learn_cpu": _values.boolean,
    "scales_with": _values.input_names,
    "headroom": _values.headroom,
    "resize": _values.boolean,
    "enabled": _values.boolean,
}
_LIST_FIELDS = ("exceptions", "messages", "exit_codes", "scales_with")
# These mean something in key=value text, so a message that holds one needs JSON.
_NEEDS_JSON = re.compile("""[,|#"']""")


class PolicyError(ValueError):
    """A policy is invalid, or would have no effect where it was put."""


@dataclass(frozen=True, kw_only=True)
class OnOOM:
    """What to do when a task runs out of memory. A field left as None is inherited.

    Attributes:
        factor: Multiplies memory on each retry; above 1 and at most 10.
        limit: The most memory that one container may grow to, such as "16Gi".
        retries: Extra attempts, from 0 to 10, that only running out of memory can spend. Once
            they are gone, it spends the task's own retries.
        exceptions: Classes or names that count as out of memory, beside MemoryError and those of
            DuckDB and Ray.
        messages: A failure counts as out of memory if its error, or the end of its log, contains
            one of these. They are plain text, and case matters.
        exit_codes: A container that exits with one of these counts as out of memory.
        sigkill: Count an unexplained SIGKILL as out of memory.
        only_oom: Do not retry the task's other failures.
        delay: Wait this long before an out-of-memory retry, doubling each time.
        max_delay: The longest such wait.
        learn: Start from what earlier runs needed. "fit" may start below the declared size;
            "request" may lower the request, but never the limit.
        learn_cpu: With learn="request", the CPU request follows the task's typical mean use too.
        scales_with: The input, or several, whose size the task's memory follows. Needs learn.
        headroom: The percentage, from 0 to 200, that learn adds to what it expects a run to need.
        resize: Raise a running container's memory when it nears its limit, with no restart.
        enabled: False switches off an inherited policy.
    """

    factor: float | None = None
    limit: str | int | None = None
    retries: int | None = None
    exceptions: Sequence[type[Exception] | str] | None = None
    messages: Sequence[str] | str | None = None
    exit_codes: Sequence[int] | int | None = None
    sigkill: bool | None = None
    only_oom: bool | None = None
    delay: timedelta | str | None = None
    max_delay: timedelta | str | None = None
    learn: Literal["off", "raise", "fit", "request"] | None = None
    learn_cpu: bool | None = None
    scales_with: Sequence[str] | str | None = None
    headroom: int | str | None = None
    resize: bool | None = None
    enabled: bool | None = None

    def __post_init__(self) -> None:
        values, problems = _read(self._given())
        _refuse(problems)
        for field, value in values.items():
            object.__setattr__(self, field, value)
        if len(str(self).encode()) > _syntax.MAX_BYTES:
            _refuse(["the policy is longer than 16 KiB"])

    @classmethod
    def parse(cls, text: str) -> OnOOM:
        """Read text such as "factor=2,limit=16Gi", or the same keys as JSON or YAML.

        Text with no keys gives OnOOM(), which switches growth on and inherits every setting.
        """
        entries, problems = _syntax.split(text)
        given: dict[str, object] = {}
        for key, value in entries:
            field = trim(key).lower().replace("-", "_")
            if field not in _READERS:
                problems.append(f"{key!r}: unknown key; {_suggest(field)}")
            elif field in given:
                problems.append(f"{_key(field)}: given twice; keep one")
            elif value is None or (isinstance(value, list) and field not in _LIST_FIELDS):
                or_list = " or a list of them" if field in _LIST_FIELDS else ""
                problems.append(f"{_key(field)}: must be a plain value{or_list}")
            elif field == "messages" and isinstance(value, str):
                given[field] = split_list(value)
            else:
                given[field] = value
        values, bad_values = _read(given)
        _refuse(problems + bad_values)
        return cls(**values)

    def __str__(self) -> str:
        """Return the canonical text, which is what the plugin is sent."""
        values = {_key(field): _values.to_text(value) for field, value in self._given().items()}
        if any(map(_NEEDS_JSON.search, self.messages or ())):
            document = {**values, "messages": self.messages}
            return json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        return ",".join(f"{key}={value}" for key, value in values.items()) or "enabled=true"

    def _given(self) -> dict[str, Any]:
        return {field: v for field in _READERS if (v := getattr(self, field)) is not None}


def merge(lower: OnOOM | None, upper: OnOOM) -> OnOOM:
    """Lay upper over lower, key by key. This never fails, just as in the plugin."""
    if lower is None:
        return upper
    # Not through the constructor: one layer's max_delay may be below another's delay.
    merged = copy.copy(lower)
    # A layer that is set is enabled unless it says otherwise.
    for field, value in {"enabled": None, **upper._given()}.items():
        object.__setattr__(merged, field, value)
    return merged


def read_layer(text: str) -> OnOOM | None:
    """Return the policy in a text, or None if it holds only spaces and comments."""
    return None if _syntax.is_blank(text) else OnOOM.parse(text)


def write_layer(policy: OnOOM) -> str:
    """Return text that the plugin accepts as one layer, even for a policy merged from several."""
    # The plugin refuses a max-delay below the delay of the same layer. Every wait would be
    # max-delay anyway, so say that.
    capped = _is_shorter(policy.max_delay, policy.delay)
    return str(replace(policy, delay=policy.max_delay if capped else policy.delay))


def from_annotations(annotations: Mapping[str, str] | None) -> OnOOM | None:
    """Return the policy in a set of annotations, if they hold one."""
    return read_layer((annotations or {}).get(ANNOTATION, ""))


def _is_shorter(first: timedelta | str | None, second: timedelta | str | None) -> bool:
    if first is None or second is None:
        return False
    return _duration.to_nanoseconds(first) < _duration.to_nanoseconds(second)


def _read(given: Mapping[str, object]) -> tuple[dict[str, Any], list[str]]:
    values: dict[str, Any] = {}
    problems = []
    for field, value in given.items():
        try:
            values[field] = _READERS[field](value)
        except ValueError as error:
            problems.append(f"{_key(field)}={value!r}: {error}")
    delay, longest = values.get("delay"), values.get("max_delay")
    if _is_shorter(longest, delay):
        problems.append(
            f"max-delay={_values.to_text(longest)}: must be at least delay={_values.to_text(delay)}"
        )
    return values, problems


def _refuse(problems: list[str]) -> None:
    if problems:
        raise PolicyError("invalid OOM policy:\n  " + "\n  ".join(problems))


def _key(field: str) -> str:
    return field.replace("_", "-")


def _suggest(field: str) -> str:
    if close := difflib.get_close_matches(field, _READERS, n=1, cutoff=0.7):
        return f"did you mean {_key(close[0])}?"
    return "use one of " + ", ".join(map(_key, _READERS))
