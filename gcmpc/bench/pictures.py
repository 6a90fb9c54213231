"""The pictures of `--plot`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from gcmpc import stored
from gcmpc.bench.harness import Row, rounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw: TypeAlias = Callable[["Figure", Sequence[Row]], None]


def save(path: Path, draw: Draw, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure

    draw(figure := Figure(figsize=(10, 6), layout="constrained"), rows)
    with stored.writing(path, secret=False, replace=True) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def draw_rows(figure: "Figure", rows: Sequence[Row]) -> None:
    """Bars, with a panel for each unit and a mark at each target."""
    panels: dict[str, list[Row]] = {}
    for row in rows:
        panels.setdefault(row.unit, []).append(row)
    if not panels:
        return
    figure.set_figheight(0.3 * len(rows) + 0.8 * len(panels))
    heights = [len(members) for members in panels.values()]
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (unit, members) in zip(grid[:, 0], panels.items(), strict=True):
        colours = ["tab:red" if row.met is False else "tab:blue" for row in members]
        bars = axes.barh(range(len(members)), [row.value for row in members], color=colours)
        axes.bar_label(bars, [rounded(row.value) for row in members], padding=3)
        axes.set_yticks(range(len(members)), [row.figure for row in members], parse_math=False)
        for place, row in enumerate(members):
            if row.bound is not None:
                axes.vlines(row.bound, place - 0.45, place + 0.45, color="black")
        axes.set_xlabel(unit)
        axes.margins(x=0.1)
        axes.invert_yaxis()
