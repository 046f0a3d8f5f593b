"""Run the notebooks, and the `sh` and `python` blocks of the docs, with every search cut to a small budget."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbconvert.preprocessors import ExecutePreprocessor

ROOT = Path(__file__).parent.parent
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def shortened(code):
    code = re.sub(r"(--time |time=)\d+", r"\g<1>2", code)
    return re.sub(r"(--effort |effort=)[1-9]\d*", r"\g<1>0.2", code)


for path in [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))]:
    print(path.relative_to(ROOT), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        if path.suffix == ".md":
            for language, code in re.findall(
                r"^```(sh|python)\n(.*?)^```", path.read_text("utf-8"), re.M | re.S
            ):
                shell = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
                subprocess.run([*shell, shortened(code)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        else:
            notebook = nbformat.read(path, 4)
            for cell in notebook.cells:
                cell.source = shortened(cell.source)
            ExecutePreprocessor(timeout=600).preprocess(notebook, {"metadata": {"path": folder}})
