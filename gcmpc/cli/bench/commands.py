"""`gcmpc bench`: one command for each module of `gcmpc.bench`."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import cleandoc
from typing import Annotated

import typer

from gcmpc.cli.bench.running import BenchOptions, run_benchmark
from gcmpc.errors import InputError

app = typer.Typer(
    name="bench", help="Measure speed and memory on this machine.", no_args_is_help=True
)


Rows = Annotated[
    int, typer.Option(metavar="N", min=500, max=10**7, help="The rows of the largest job.")
]

_OF_ONE_SIZE = {
    "gates": """AND gates a second between two processes, and their bytes and memory.

    Parts: arrays, plain, narrow, schemes, garbling, memory, start-up, slow-link, long-link,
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


def _add(name: str, summary: str) -> None:
    """The module of that name has `PARTS`, and may have `EXTRA` parts and a way to `draw`."""

    def of_any_size(options: BenchOptions, rows: Rows = 1_000_000) -> None:
        module = vars(import_module(f"gcmpc.bench.{name}"))
        run_benchmark(options, module["PARTS"], module.get("EXTRA", {}), module.get("draw"), rows)

    def of_one_size(options: BenchOptions) -> None:
        of_any_size(options)

    command = of_any_size if name in _OF_ANY_SIZE else of_one_size
    app.command(name, help=cleandoc(summary))(command)


for _name, _summary in (_OF_ONE_SIZE | _OF_ANY_SIZE).items():
    _add(_name, _summary)


@app.command()
def bp(
    options: BenchOptions,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, help="Trials of five-fold cross-validation.")
    ] = 1,
    max_updates: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="Cut the scheme paper off here, and plain at 8 times as many."
        ),
    ] = 150_000,
    one_process: Annotated[
        bool,
        typer.Option("--one-process", help="Simulate the servers of table 5, which is faster."),
    ] = False,
) -> None:
    """Networks on shares. Parts: speed, scale, digits, no-dealer, infer, defaults, additive,
    sklearn, slow-link, and the paper's table 5 on generated or, with --data, on iris, wine, sonar
    and bcw. --plot draws its learning curves.
    """
    from gcmpc.bench.bp import parts
    from gcmpc.bench.bp_accuracy import Accuracy

    accuracy = Accuracy(trials, max_updates, one_process)
    run_benchmark(options, *parts(accuracy, options.data is not None), accuracy.draw)


@app.command()
def serve(
    options: BenchOptions,
    rows: Rows = 1_000_000,
    requests: Annotated[
        int, typer.Option(metavar="N", min=100, help="The requests of the part endurance.")
    ] = 100_000,
    kills: Annotated[
        int, typer.Option(metavar="N", min=1, help="How often that part kills the partner.")
    ] = 20,
) -> None:
    """A served model's speed over HTTP. Parts: requests; and only if asked for, endurance."""
    if not find_spec("uvicorn"):
        raise InputError("this benchmark needs a web server", "Install gcmpc[serve].")
    from gcmpc.bench import serve

    endurance = partial(serve.endurance, requests, kills)
    run_benchmark(options, {"requests": serve.requests}, {"endurance": endurance}, rows=rows)
