"""What all figures share."""

import io

import networkx as nx
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

WIDTH_INCHES = 5.2
"""Narrow enough that a figure's text can still be read on a phone."""


class Picture(Figure):
    """A figure that belongs to no window, so that it works in any thread and on any server.

    It ignores a user's `text.usetex`, since its labels hold names that LaTeX would choke on or execute.
    """

    def __init__(self, height: float, width: float = WIDTH_INCHES) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def draw(self, renderer: RendererBase) -> None:
        with rc_context({"text.usetex": False}):
            for text in self.findobj(Text):
                text.set_usetex(False)
                text.set_parse_math(True)
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """A notebook shows the figure even if pyplot was never imported."""
        self.savefig(png := io.BytesIO(), format="png", dpi=110)
        return png.getvalue()


def plain(text: str, longest: int = 60) -> str:
    """The text, cut to `longest` characters and escaped so that matplotlib does not read it as mathematics."""
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def tidy(*panels: Axes) -> None:
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)


def layered_positions(graph: nx.DiGraph, root: int) -> dict[int, tuple[float, float]]:
    """Positions for drawing a tree: leaves side by side in order, and each parent centred above its children."""
    level = {node: depth for depth, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    tree, across, leaves = nx.dfs_tree(graph, root), dict[int, float](), 0
    for node in nx.dfs_postorder_nodes(tree, root):
        below = [across[child] for child in tree[node]]
        across[node], leaves = (sum(below) / len(below), leaves) if below else (leaves, leaves + 1)
    return {node: (across[node], -level[node]) for node in graph}
