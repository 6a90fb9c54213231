"""The options of `gcmpc serve`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gcmpc.cli.options import Peers, TableArguments, flag, option
from gcmpc.cli.vertical.options import KeyOptions, Models, ReasonOptions


@dataclass(frozen=True)
class ServicePeers(Peers):
    timeout: float = option("After this silence, connect to the peer anew.", "SECONDS", 10)
    log: Path | None = option("Append a line of JSON for each request. It holds no data.", "FILE")


@dataclass(frozen=True)
class ServiceOptions:
    peers: ServicePeers
    reading: TableArguments
    key: KeyOptions
    reasons: ReasonOptions
    tables: Annotated[
        list[Path] | None,
        Argument(metavar="[TABLE]", help="The partner's table. The client may have one too."),
    ] = None
    models: Models = None
    http: str | None = option(
        "Be the client, and answer HTTP here. The host is 127.0.0.1 unless given.", "[HOST:]PORT"
    )
    token_file: Path | None = option(
        "The callers' bearer token. Another host or a proxy needs it.", "FILE"
    )
    max_per_hour: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The most requests that the partner answers in an hour."),
    ] = None
    proba: bool = flag("Add each class's probability. Both give it.")
    allow_drift: bool = flag("Accept values that are unlike the training's.")
