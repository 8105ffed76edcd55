"""Makes any text fit to be shown, on a page or in a terminal."""

import re

MOST_CHARS = 6000

# Control characters, lone surrogates, and the marks that would reorder the text around them.
_INVISIBLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def spelt_out(text: str) -> str:
    """The text with an escape sequence in place of each character that cannot be seen."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shortened(text: str, most_chars: int = MOST_CHARS) -> str:
    """Both ends: an answer's end shows whether it was cut off."""
    if len(text) <= most_chars:
        return text
    half, left_out = most_chars // 2, len(text) - most_chars
    return f"{text[:half]}\n[{left_out:,} characters left out]\n{text[-half:]}"
