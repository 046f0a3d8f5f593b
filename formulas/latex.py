"""A user's names and text as ASCII LaTeX, which pdflatex compiles without any package."""

import unicodedata

from anyascii import anyascii

from formulasmith.errors import printable

_ACCENTS = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030c": ("v", "check"),
}
"""The command for each combining mark, in text and in mathematics."""
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_MATH_SIGNS = {"±": r"\pm", "×": r"\times", "−": "-", "<": "<", ">": ">", "|": "|"}
_IN_TEXT = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "…": r"\dots{}",
    '"': "{''}",
}


def _greek(letter: str) -> str:
    _, case, _, name = unicodedata.name(letter).replace("LAMDA", "LAMBDA").split()
    return "\\" + (name.lower() if case == "SMALL" else name.title())


def _letters(text: str) -> list[tuple[str, list[str]]]:
    """Split text into characters, each with those of its accents that LaTeX has.

    Scripts other than Latin and Greek are transliterated.
    """
    letters: list[tuple[str, list[str]]] = []
    for character in unicodedata.normalize("NFC", text):
        base, *marks = list(character if character == "…" else unicodedata.normalize("NFKD", character))
        if base in _ACCENTS and letters:
            letters[-1][1].append(base)
        elif (base.isascii() or base in (*_GREEK, *_MATH_SIGNS, "…")) and all(
            map(unicodedata.combining, marks)
        ):
            letters.append((base, [mark for mark in marks if mark in _ACCENTS]))
        else:
            letters += [(plain, []) for plain in anyascii(character)]
    return letters


def latex_text(text: str) -> str:
    pieces = []
    for letter, marks in _letters(printable(text)):
        if letter in _GREEK or letter in _MATH_SIGNS:
            pieces.append(f"\\ensuremath{{{_MATH_SIGNS.get(letter) or _accented(_greek(letter), marks)}}}")
        else:
            accent = f"\\{_ACCENTS[marks[0]][0]}{{{letter}}}" if marks and letter.isalpha() else letter
            pieces.append(_IN_TEXT.get(letter, accent))
    return "".join(pieces)


def latex_name(name: str) -> str:
    """A variable's name for math mode. Names of several letters are upright, so that they do not read as products."""
    kept = [(letter, marks) for letter, marks in _letters(name) if letter.isalnum() or letter in "_()+-."]
    pieces = [
        _accented(f"{{{_greek(letter)}}}" if letter in _GREEK else letter.replace("_", r"\_"), marks)
        for letter, marks in kept
    ]
    return pieces[0] if len(pieces) == 1 else r"\mathrm{" + ("".join(pieces) or "x") + "}"


def _accented(symbol: str, marks: list[str]) -> str:
    for mark in marks:
        symbol = f"\\{_ACCENTS[mark][1]}{{{symbol}}}"
    return symbol
