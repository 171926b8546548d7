"""From text in any script to tokens, with no model or dictionary."""

import re
import unicodedata

import regex

# Scripts without spaces, and Hangul, whose words fuse with their particles: few of them are seen twice.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Hangul", "Tibetan", "Javanese", "Balinese")
_BY_GRAPHEME = "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + r"\p{Line_Break=Complex_Context}ー"
TOKEN = regex.compile(rf"[\w--[{_BY_GRAPHEME}]]+|(?![\s\p{{Cc}}\p{{Cf}}])\X", regex.VERSION1)
_ASCII_TOKEN = re.compile(r"\w+|[!-~]", re.ASCII)  # the same tokens, several times as fast

Borders = list[tuple[int, int]]
"""Where each token starts and ends in its text."""


def tokenize(text: str) -> list[str]:
    """Words, and single graphemes for punctuation, emoji and scripts without spaces."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text)
    return TOKEN.findall(unicodedata.normalize("NFKC", text))


def token_borders(text: str) -> Borders:
    """In the text as it is, since normalizing would move them."""
    return [match.span() for match in (_ASCII_TOKEN if text.isascii() else TOKEN).finditer(text)]
