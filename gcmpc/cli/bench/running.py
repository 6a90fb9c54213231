"""The options of every benchmark, and the one way in which a benchmark is run and printed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gcmpc.cli import output, terminal
from gcmpc.cli.options import Json, PlanFor
from gcmpc.errors import InputError, quoted

if TYPE_CHECKING:
    from gcmpc.bench.harness import Part
    from gcmpc.bench.pictures import Draw
    from gcmpc.net.speed import LinkSpeed


@dataclass(frozen=True)
class BenchOptions:
    only: Annotated[
        list[str] | None, Option(metavar="PART", help="Run this part alone. May be repeated.")
    ] = None
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Add the public tables and circuits in this folder."),
    ] = None
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the results as .svg, .png or .pdf.")
    ] = None
    link: Annotated[
        str | None,
        Option(metavar="MBIT:MS", help="Slow the link to this rate and round trip, as in 100:40."),
    ] = None
    delay: Annotated[
        float | None,
        Option(metavar="MS", min=0, max=10_000, help="Slow the link to this round-trip time."),
    ] = None
    bandwidth: Annotated[
        float | None, Option(metavar="MBIT", min=0.1, help="Slow the link to this many Mbit/s.")
    ] = None
    plan_for: PlanFor = None
    json: Json = False


def run_benchmark(
    options: BenchOptions,
    parts: Mapping[str, "Part"],
    extra: Mapping[str, "Part"],
    draw: "Draw | None" = None,
    rows: int = 1_000_000,
) -> None:
    """Print each row as it comes. The `extra` parts run only if --only names them.

    `draw` makes the picture for --plot, which is otherwise the rows as bars.
    """
    from gcmpc.bench import pictures
    from gcmpc.bench.harness import Bench, Row
    from gcmpc.session.connecting import stated_link
    from gcmpc.vertical.report import check_plot

    every = {**parts, **extra}
    chosen = _chosen(options.only, every) or list(parts)
    if options.plot:
        check_plot(options.plot, replace=True)
    if options.data and not options.data.is_dir():
        raise InputError(f"there is no folder {options.data}", "Check the path after --data.")
    plan_for = stated_link(options.plan_for)
    bench = Bench(options.data, _network(options), terminal.progress, plan_for, rows)
    show = terminal.say if options.json else output.write
    found: list[tuple[str, Row]] = []
    for name in chosen:
        show(name)
        for row in every[name](bench):
            found.append((name, row))
            show(str(row))
    if options.json:
        listed = [{"part": name, **vars(row), "met": row.met} for name, row in found]
        output.emit({"rows": listed}, str, as_json=True)
    if options.plot:
        pictures.save(options.plot, draw or pictures.draw_rows, [row for _, row in found])


def _network(options: BenchOptions) -> "LinkSpeed | None":
    from gcmpc.net.speed import LinkSpeed

    parts = LinkSpeed.of(options.bandwidth or math.inf, options.delay or 0)
    if options.link is not None:
        return LinkSpeed.parse(options.link, "link").slower(parts)
    return parts if options.delay or options.bandwidth else None


def _chosen(only: Sequence[str] | None, parts: Mapping[str, "Part"]) -> list[str]:
    names = [name.strip() for names in only or () for name in names.split(",")]
    for name in names:
        if name not in parts:
            raise InputError(
                f"this benchmark has no part {quoted(name, 40)}",
                f"Its parts are {', '.join(parts)}.",
            )
    return names
