"""`gcmpc bench`: one command for each module of `gcmpc.bench`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from inspect import cleandoc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from gcmpc.cli import output, terminal
from gcmpc.cli.options import Json, PlanFor, Texts, flag, option
from gcmpc.errors import InputError, quoted
from gcmpc.settings import checked

if TYPE_CHECKING:
    from gcmpc.bench.harness import Part
    from gcmpc.bench.pictures import Draw
    from gcmpc.net.speed import LinkSpeed

app = Typer(name="bench", help="Measure speed and memory on this machine.", no_args_is_help=True)

Rows = Annotated[int, Option(metavar="N", min=500, max=10**7, help="The rows of the largest job.")]

_OF_ONE_SIZE = {
    "gates": """AND gates a second between two processes, and their bytes and memory.

    Parts: arrays, narrow, schemes, garbling, memory, start-up, slow-link, long-link,
    shares, malicious, malicious-memory.""",
    "link": "The channel against Python's bare ssl. Parts: bandwidth, delay, slow-link.",
    "ot": "Oblivious transfers a second, and their bytes. Parts: plain, tls, silent, set-up.",
    "compare": "Add-then-compare against multiply-then-compare. Parts: gates, single, batch.",
    "paillier": "The Paillier engine against phe. Parts: operations, product, training.",
}
_OF_ANY_SIZE = {
    "tree": """Private trees against scikit-learn, by engine and by criterion.

    Parts: scale, engines, criteria, long-link, accuracy, predict, slow-link, read, refuse,
    cluster; and only if asked for, cluster-growth, which takes ten times the rows.""",
    "boost": """Boosted trees against XGBoost's accuracy, and their time, bytes and memory.

    Parts: accuracy, scale, tenth, wide, credit, growth, predict, hidden, blind, slow-link; and
    only if asked for, owners.""",
    "scorecard": """A scorecard's bytes, memory and time, for a link of 100 Mbit/s and 40 ms.

    Parts: scale, credit.""",
    "match": """Matching identifiers, and totals over them.

    Parts: match, files, join, align; and only if asked for, noise, scale, slow-link.""",
    "query": "SQL over two tables. Parts: seven-days.",
}


@dataclass(frozen=True)
class BenchOptions:
    only: Texts = option("Run this part alone. May be repeated.", "PART")
    data: Path | None = option("Add the public tables and circuits in this folder.", "DIR")
    plot: Path | None = option("Draw the results as .svg, .png or .pdf.", "FILE")
    link: str | None = option("Slow the link to this rate and round trip, as in 100:40.", "MBIT:MS")
    delay: Annotated[
        float | None,
        Option(metavar="MS", min=0, max=10_000, help="Slow the link to this round-trip time."),
    ] = None
    bandwidth: Annotated[
        float | None, Option(metavar="MBIT", min=0.1, help="Slow the link to this many Mbit/s.")
    ] = None
    plan_for: PlanFor = None
    json: Json = False


def _add(name: str, summary: str) -> None:
    """The module of that name has `PARTS`, and may have `EXTRA` parts and a way to `draw`."""

    def of_any_size(options: BenchOptions, rows: Rows = 1_000_000) -> None:
        module = vars(import_module(f"gcmpc.bench.{name}"))
        _run(options, module["PARTS"], module.get("EXTRA", {}), module.get("draw"), rows)

    def of_one_size(options: BenchOptions) -> None:
        of_any_size(options)

    command = of_any_size if name in _OF_ANY_SIZE else of_one_size
    app.command(name, help=cleandoc(summary))(command)


for _name, _summary in (_OF_ONE_SIZE | _OF_ANY_SIZE).items():
    _add(_name, _summary)


@app.command()
def bp(
    options: BenchOptions,
    trials: int = option("Trials of five-fold cross-validation.", "N", 1),
    max_updates: int = option("Stop the scheme paper here, and plain at 8 times it.", "N", 150_000),
    one_process: bool = flag("Simulate the servers of table 5, which is faster."),
) -> None:
    """Networks on shares. Parts: speed, scale, digits, no-dealer, infer, defaults, additive,
    sklearn, slow-link, and the paper's table 5 on generated or, with --data, on iris, wine, sonar
    and bcw. --plot draws its learning curves.
    """
    from gcmpc.bench import bp, bp_accuracy

    own = _counts(trials=trials, max_updates=max_updates) | {"one_process": one_process}
    _run(options, *bp.parts(options.data is not None), bp_accuracy.draw, own=own)


@app.command()
def serve(
    options: BenchOptions,
    rows: Rows = 1_000_000,
    requests: int = option("The requests of the part endurance.", "N", 100_000),
    kills: int = option("How often that part kills the partner.", "N", 20),
) -> None:
    """A served model's speed over HTTP. Parts: requests; and only if asked for, endurance."""
    if not find_spec("uvicorn"):
        raise InputError("this benchmark needs a web server", "Install gcmpc[serve].")
    from gcmpc.bench import serve

    _run(options, serve.PARTS, serve.EXTRA, None, rows, _counts(requests=requests, kills=kills))


def _counts(**given: int) -> dict[str, int]:
    least = {"requests": 100}
    return {name: checked(name, n, range(least.get(name, 1), 10**9)) for name, n in given.items()}


def _run(
    options: BenchOptions,
    parts: Mapping[str, "Part"],
    extra: Mapping[str, "Part"],
    draw: "Draw | None" = None,
    rows: int = 1_000_000,
    own: Mapping[str, int] | None = None,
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
    bench = Bench(options.data, _network(options), terminal.progress, plan_for, rows, own or {})
    show = terminal.say if options.json else output.write
    found: list[tuple[str, Row]] = []
    for name in chosen:
        show(name)
        for row in every[name](bench):
            found.append((name, row))
            show(str(row))
    if options.json:
        listed = [{"part": name, **row.as_dict()} for name, row in found]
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
