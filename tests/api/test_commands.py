import os
import subprocess
from pathlib import PureWindowsPath

import pytest

from formulasmith.api.commands import quoted


@pytest.mark.skipif(os.name != "posix", reason="It needs a Unix shell.")
@pytest.mark.parametrize(
    "word", ["a b", "a&b;c|d", "it's", "$(touch x)", 'say "`id`"', "50%!", "a\\", "*", "~", "mean,n"]
)
def test_a_unix_shell_reads_the_word_back(word):
    assert (
        subprocess.run(["sh", "-c", f"printf %s {quoted(word)}"], capture_output=True, text=True).stdout
        == word
    )


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (PureWindowsPath(r"runs\first"), "runs/first"),
        (r"C:\My runs", r'"C:\My runs"'),
        ("a&b (1)", '"a&b (1)"'),
        ("it's $5", "'it''s $5'"),
    ],
)
def test_windows_gets_its_own_quoting(monkeypatch, word, expected):
    monkeypatch.setattr("sys.platform", "win32")
    assert quoted(word) == expected
