"""Where a party works, and the files that a learner's commands read there."""

import atexit
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gcmpc.cli.options import Seat, TableArguments, Texts, flag, option
from gcmpc.errors import Failure, InputError, printable

if TYPE_CHECKING:
    from gcmpc.stored import Format
    from gcmpc.table import Table
    from gcmpc.vertical.model_share import ModelShare
    from gcmpc.vertical.site import Site

Model = TypeVar("Model", bound="ModelShare")


def own_table(
    seat: Seat, tables: Sequence[Path], reading: TableArguments, site: "Site | None" = None
) -> "Table":
    from gcmpc.table import read_table

    read = site.open_table if site else read_table
    return read(seat.own("TABLE", tables), reading.options(seat))


def own_model(seat: Seat, models: Sequence[Path] | None, kind: "Format[Model]") -> Model:
    """This party's model share, whose role it takes."""
    from gcmpc.vertical.model_share import check_parties

    path = seat.own("--model", models)
    if is_exported(path):
        raise InputError(
            f"{path} looks like an exported {noun(kind)}, and this needs a party's model share",
            f"Give the file from `gcmpc {group(kind)} train`. An exported {noun(kind)} predicts "
            "without a peer.",
            kind=Failure.FILE,
        )
    model = kind.load(path)
    check_parties(model, len(seat.names))
    seat.claim_role(model.role, path)
    return model


def is_exported(path: Path) -> bool:
    from gcmpc.stored import reading

    with reading(path) as file:
        return file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def group(kind: "Format[Model]") -> str:
    """The commands that use this kind of model."""
    return kind.name.removesuffix("-model")


def noun(kind: "Format[Model]") -> str:
    return "tree" if group(kind) == "tree" else "model"


if TYPE_CHECKING:
    from distributed import Client

    from gcmpc.vertical.site import Site

MAX_LOCAL_WORKERS = 256


@dataclass(frozen=True)
class ClusterOptions:
    """Each party's own. Under --local a value is marked, the same for both, or given twice."""

    workers: Texts = option("Start N Dask workers on this machine.", "N")
    scheduler: Texts = option("Use this party's running Dask cluster.", "ADDRESS")
    tls_ca_file: Texts = option("For --scheduler: its authority.", "FILE")
    tls_cert: Texts = option("For --scheduler: the client's certificate.", "FILE")
    tls_key: Texts = option("For --scheduler: the client's key.", "FILE")
    worker_address: Texts = option("Where the peer's workers call this party's.", "HOST:FIRST-LAST")
    worker_listen: Texts = option("Bind this in place of that address's host.", "HOST")
    allow_workers: Texts = option(
        "Where the peer's workers are, if not on its host.", "HOST|NETWORK"
    )
    allow_unencrypted: bool = flag("Use a remote Dask cluster that has no TLS.")

    def start(self, seat: Seat, timeout: float) -> "Site":
        """Where this party works. A cluster lasts until the process ends."""
        from gcmpc.vertical.site import Site

        own = {
            name: seat.own_text(f"--{name.replace('_', '-')}", values)
            for name, values in vars(self).items()
            if not name.startswith("allow_")
        }
        tls = own["tls_ca_file"], own["tls_cert"], own["tls_key"]
        # Bad addresses are refused before a cluster starts.
        allow, plain = seat.mine(self.allow_workers) or None, self.allow_unencrypted
        site = Site(own["worker_address"], own["worker_listen"], allow)
        client = _client(_count(own["workers"]), own["scheduler"], tls, timeout, plain)
        return site.with_workers(client, timeout, plain)


def _count(workers: str | None) -> int:
    if workers is None:
        return 0
    if not (workers.isdecimal() and len(workers) < 9 and int(workers) <= MAX_LOCAL_WORKERS):
        raise InputError(
            f"--workers cannot be '{printable(workers, 40)}'",
            f"Give a whole number from 0 to {MAX_LOCAL_WORKERS}, such as this machine's cores.",
        )
    return int(workers)


def _client(
    workers: int, scheduler: str | None, tls: tuple[str | None, ...], timeout: float, plain: bool
) -> "Client | None":
    if workers and scheduler is not None:
        raise InputError("--workers and --scheduler are both given", "Leave out one of the two.")
    if any(tls) and scheduler is None:
        raise InputError(
            "--tls-ca-file, --tls-cert and --tls-key need a --scheduler",
            "They are Dask's. The link to the peer uses --key and --peer.",
        )
    if not workers and scheduler is None:
        return None
    if not find_spec("distributed"):
        raise InputError(
            f"{'--workers' if workers else '--scheduler'} needs Dask, which is not installed",
            "Install gcmpc[cluster].",
            kind=Failure.CLUSTER,
        )
    from gcmpc.cluster.connection import local_client, remote_client

    stack = ExitStack()
    if scheduler is None:
        client = stack.enter_context(local_client(workers))
    else:
        client = stack.enter_context(remote_client(scheduler, tls, timeout, plain))
    atexit.register(stack.close)
    return client
