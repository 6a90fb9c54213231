"""`gcmpc bench match`."""

from typing import Annotated

from typer import Option

from gcmpc.cli.bench.running import BenchOptions, run_benchmark
from gcmpc.cli.options import option_groups


@option_groups
def match(
    options: BenchOptions,
    rows: Annotated[
        int, Option(metavar="N", min=100, max=10_000_000, help="Identifiers on each side.")
    ] = 1_000_000,
) -> None:
    """Matching identifiers, and totals over them.

    Parts: match, files, join, align; and only if asked for, scale, slow-link.
    """
    from gcmpc.bench.match import DEFAULT_PARTS, parts

    run_benchmark(options, parts(rows), default=DEFAULT_PARTS)
