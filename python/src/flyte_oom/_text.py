"""Trims and splits text exactly as the plugin does, so that both read a policy the same way."""

# Unicode's white space. str.strip() would also take four control characters.
_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def trim(text: str) -> str:
    return text.strip(_SPACE)


def unquote(text: str) -> str:
    """Trim text, and take off one pair of quotes around it."""
    text = trim(text)
    quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "'\""
    return trim(text[1:-1]) if quoted else text


def split_list(text: str) -> list[str]:
    """Split "a|b" into its entries. Blank text is the empty list."""
    return text.split("|") if trim(text) else []
