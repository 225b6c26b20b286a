"""Splits a policy's text into keys and values, without knowing what they mean.

This follows idl/syntax.go rule for rule. The examples in idl/testdata hold the two together.
"""

import itertools
import re
from typing import Any

import yaml

from flyte_oom._text import trim, unquote

MAX_BYTES = 16 * 1024

# None stands for a structure that no key accepts, such as a mapping.
Value = str | list[str] | None
Entries = list[tuple[str, Value]]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_COMMENT = re.compile(r"(?:^|[\t\n\f ])#.*")
_STRUCTURED = re.compile(r"""\{|\[|---|["']?[\w-]+["']?[\t\n\f ]*:""", re.ASCII)
_NULL = "tag:yaml.org,2002:null"


def is_blank(text: str) -> bool:
    """Tell whether text holds nothing but spaces and comments."""
    return not _unreadable(text) and not _without_comments(_normalise(text))


def split(text: str) -> tuple[Entries, list[str]]:
    """Return the entries of key=value, JSON or YAML text, and the problems found."""
    if problem := _unreadable(text):
        return [], [problem]
    text = _normalise(text)
    bare = _without_comments(text)
    return _split_yaml(text) if _STRUCTURED.match(bare) else _split_pairs(bare)


def _unreadable(text: str) -> str | None:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        return "the policy is longer than 16 KiB"
    if _NOT_TEXT.search(text):
        return "the policy is not UTF-8 text; save it as UTF-8"
    return None


def _normalise(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _without_comments(text: str) -> str:
    return trim(_COMMENT.sub("", text))


def _split_pairs(text: str) -> tuple[Entries, list[str]]:
    entries: Entries = []
    problems = []
    for pair in filter(None, map(trim, re.split(r"[,\n]", text))):
        key, equals, value = map(unquote, pair.partition("="))
        if key and equals:
            entries.append((key, value))
        else:
            problems.append(f"{pair!r} is not key=value; write factor=2,exceptions=A|B")
    return entries, problems


class _Composer(yaml.SafeLoader):
    """Turns an alias such as *name into a node that no key accepts, as the plugin does."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        return yaml.Node("alias", None, None, None) if is_alias else node


def _split_yaml(text: str) -> tuple[Entries, list[str]]:
    # Composing, unlike loading, keeps a repeated key and leaves "off" a word.
    # JSON allows tabs where YAML does not.
    try:
        documents = yaml.compose_all(text.replace("\t", "  "), Loader=_Composer)
        root, *others = itertools.islice(documents, 2)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        return [], [f"the policy is not valid JSON or YAML: {getattr(error, 'problem', error)}"]
    if others and others[0].tag != _NULL:
        return [], ["more text follows the policy; keep one JSON or YAML document"]
    if not isinstance(root, yaml.MappingNode):
        return [], ["a JSON or YAML policy must be a mapping, such as {factor: 2}"]
    return [(_scalar(key) or "", _value(node)) for key, node in root.value], []


def _value(node: yaml.Node) -> Value:
    if not isinstance(node, yaml.SequenceNode):
        return _scalar(node)
    items = [text for item in node.value if (text := _scalar(item)) is not None]
    return items if len(items) == len(node.value) else None


def _scalar(node: yaml.Node) -> str | None:
    if node.tag == _NULL:
        return ""
    return trim(node.value) if isinstance(node, yaml.ScalarNode) else None
