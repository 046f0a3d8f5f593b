"""Commands that are printed for a user to paste into a shell."""

import re
import shlex
import sys
from pathlib import PurePath


def quoted(word: str | PurePath) -> str:
    """Quote `word` as one shell argument. Most words get double quotes, which sh, cmd and PowerShell read alike."""
    text = word if isinstance(word, str) else word.as_posix()
    if re.fullmatch(r"[\w./:=+-]+", text):
        return text
    if sys.platform != "win32":
        return shlex.quote(text) if re.search(r'[$`"!\\]', text) else f'"{text}"'
    if re.search(r'[$`"“”„]|\\$', text):
        # PowerShell expands nothing in single quotes. cmd has no such quoting.
        return "'" + re.sub(r"['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    return f'"{text}"'


def command(*words: str | PurePath) -> str:
    return " ".join(["formulasmith", *map(quoted, words)])
