"""Splits a policy's text into keys and values, without knowing what they mean."""

import re

import yaml

MAX_BYTES = 16 * 1024

# None stands for a structure that no key accepts.
Value = str | list[str] | None

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_STRUCTURED = re.compile(r"\{|\[|---|[^=,\n]*:")


def split(text: str) -> tuple[list[tuple[str, Value]], list[str]]:
    """Return the entries of key=value, JSON or YAML text, and the problems found."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        return [], ["the policy is longer than 16 KiB"]
    text = text.removeprefix("\ufeff")
    bare = "\n".join(_COMMENT.sub("", line) for line in text.splitlines()).strip()
    return _split_yaml(text) if _STRUCTURED.match(bare) else _split_pairs(bare)


def _split_pairs(text: str) -> tuple[list[tuple[str, Value]], list[str]]:
    entries: list[tuple[str, Value]] = []
    problems = []
    for item in re.split(r"[,\n]", text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if equals:
            entries.append((key, _unquote(value)))
        elif key:
            problems.append(f"{key!r}: write key=value")
    return entries, problems


def _unquote(value: str) -> str:
    quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if quoted else value


def _split_yaml(text: str) -> tuple[list[tuple[str, Value]], list[str]]:
    # Composing keeps repeated keys, and keeps "off" a word. JSON allows tabs; PyYAML does not.
    try:
        root = yaml.compose(text.replace("\t", " "), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        return [], [f"not valid JSON or YAML: {getattr(error, 'problem', error)}"]
    if not isinstance(root, yaml.MappingNode) or not all(_is_scalar(k) for k, _ in root.value):
        return [], ["JSON or YAML must map keys to values"]
    return [(key.value, _value(node)) for key, node in root.value], []


def _is_scalar(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode)


def _value(node: yaml.Node) -> Value:
    if _is_scalar(node):
        return str(node.value)
    if isinstance(node, yaml.SequenceNode) and all(map(_is_scalar, node.value)):
        return [item.value for item in node.value]
    return None
