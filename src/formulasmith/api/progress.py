"""Progress on standard error: one live line in a terminal, and an occasional plain line elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

lazy from rich.console import Console
lazy from rich.text import Text

_PLAIN_EVERY = 3.0


@contextlib.contextmanager
def progress_line(wanted: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a line of progress, or that does nothing if progress is not `wanted`."""
    if not wanted:
        yield lambda text: None
    elif sys.stderr.isatty():
        with Console(stderr=True).status("Starting") as status:
            yield lambda text: status.update(Text(text))
    else:
        shown = time.monotonic() - _PLAIN_EVERY + 0.5

        def show(text: str) -> None:
            nonlocal shown
            if time.monotonic() - shown > _PLAIN_EVERY:
                shown = time.monotonic()
                print(text, file=sys.stderr, flush=True)

        yield show
