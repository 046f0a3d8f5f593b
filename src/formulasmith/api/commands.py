"""Commands that are printed for a user to paste into a shell."""

import os
import re
import shlex
import sys
from pathlib import PurePath


def quoted(word: str | os.PathLike[str]) -> str:
    """The word as one argument. Most words get double quotes, which Unix shells, cmd and PowerShell read alike."""
    text = word if isinstance(word, str) else PurePath(word).as_posix()
    if re.fullmatch(r"[\w./:=+-]+", text):
        return text
    if not re.search(r'[$`"“”„%!\\\n]', text):
        return f'"{text}"'
    if sys.platform == "win32":
        # PowerShell expands nothing in single quotes. cmd has no such quoting.
        return "'" + re.sub(r"['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    return shlex.quote(text)


def command(*words: str | os.PathLike[str]) -> str:
    return " ".join(["formulasmith", *map(quoted, words)])
