"""`gcmpc serve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from gcmpc.cli.options import TableArguments
from gcmpc.cli.serve.options import ServiceOptions, ServicePeers
from gcmpc.cli.vertical.options import KeyOptions, ReasonOptions

app = typer.Typer()


@app.command()
def serve(
    options: ServiceOptions,
    reasons: ReasonOptions,
    key: KeyOptions,
    reading: TableArguments,
    peers: ServicePeers,
    tables: Annotated[
        list[Path] | None,
        Argument(metavar="[TABLE]", help="The partner's table. The client may have one too."),
    ] = None,
) -> None:
    """Answer for one applicant at a time, over HTTP. The partner does not learn who applied.

    It runs until it is stopped. SIGHUP reads the table and the model again, and SIGTERM finishes
    the requests in hand.
    """
    from gcmpc.cli.serve.local import run_locally
    from gcmpc.cli.serve.running import Service

    service = Service(tables or [], options, reasons, key, reading, peers)
    if peers.local:
        run_locally(service)
    else:
        service.play()
