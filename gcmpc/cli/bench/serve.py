"""`gcmpc bench serve`."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from gcmpc.cli.bench.running import BenchOptions, run_benchmark
from gcmpc.cli.options import option_groups
from gcmpc.errors import InputError


@option_groups
def serve(
    options: BenchOptions,
    rows: Annotated[
        int, Option(metavar="N", min=1000, max=10_000_000, help="The partner's rows.")
    ] = 1_000_000,
    requests: Annotated[
        int, Option(metavar="N", min=100, help="The requests of the part endurance.")
    ] = 100_000,
    kills: Annotated[
        int, Option(metavar="N", min=1, help="How often that part kills the partner.")
    ] = 20,
) -> None:
    """A served model's speed over HTTP. Parts: requests; and only if asked for, endurance."""
    from gcmpc.bench.serve import DEFAULT_PARTS, parts

    if not find_spec("uvicorn"):
        raise InputError("this benchmark needs a web server", "Install gcmpc[serve].")
    run_benchmark(options, parts(rows, requests, kills), default=DEFAULT_PARTS)
