"""The `init` function, which writes a commented problem file to start from."""

from pathlib import Path

from formulasmith.api.arguments import PathText, public
from formulasmith.api.files import output_file
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.registry import KINDS


@public
def init(out: PathText = "problem.toml", *, example: bool = False, force: bool = False) -> Path:
    """Write a commented file to start from: a problem in TOML, or a simulator if `out` ends in `.py`.

    With `example`, 300 generated A/B tests are written beside the TOML file, as `past-tests.csv`, and it uses them.
    `force` allows replacing these files.
    """
    suffix, owners = Path(out).suffix.lower(), {suffix: kind for kind in KINDS for suffix in kind.starters}
    if suffix not in owners:
        raise FormulasmithError(
            f"A problem file's name must end in {' or '.join(owners)}, and {out} does not."
        )
    text, beside = owners[suffix].resolve(owners[suffix].starters[suffix])(example)
    with output_file(out, force) as path:
        for name, contents in beside.items():
            with output_file(path.with_name(name), force) as other:
                other.write_text(contents, "utf-8")
        path.write_text(text, "utf-8")
    return path
