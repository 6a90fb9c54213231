"""Where a party works, and the files that a learner's commands read there."""

import atexit
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gcmpc.cli.options import Seat, TableArguments, Texts, flag, option
from gcmpc.errors import Failure, InputError, bad_file, quoted
from gcmpc.stored import Format, reading

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.vertical.model_share import ModelShare
    from gcmpc.vertical.site import Site

Model = TypeVar("Model", bound="ModelShare")

MAX_LOCAL_WORKERS = 256


def own_table(
    seat: Seat, tables: Sequence[Path], given: TableArguments, site: "Site | None" = None
) -> "Table":
    from gcmpc.table import read_table

    read = site.open_table if site else read_table
    return read(seat.own("TABLE", tables), given.options(seat))


def own_model(seat: Seat, models: Sequence[Path] | None, kind: Format[Model]) -> Model:
    """This party's model share, whose role it takes."""
    from gcmpc.vertical.model_share import check_parties

    path = seat.own("--model", models)
    if is_exported(path):
        raise bad_file(
            f"{path} looks like an exported {noun(kind)}, and this needs a party's model share",
            f"Give the file from `gcmpc {kind.body.learner} train`. "
            f"An exported {noun(kind)} predicts without a peer.",
        )
    model = kind.load(path)
    check_parties(model, len(seat.names))
    seat.claim_role(model.role, path)
    return model


def is_exported(path: Path) -> bool:
    with reading(path) as file:
        return file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def noun(kind: Format[Model]) -> str:
    return "tree" if kind.body.learner == "tree" else "model"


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
        tls, plain = [own["tls_ca_file"], own["tls_cert"], own["tls_key"]], self.allow_unencrypted
        # Bad addresses are refused before a cluster starts.
        allow = seat.mine(self.allow_workers) or None
        site = Site(own["worker_address"], own["worker_listen"], allow)
        workers, scheduler = _count(own["workers"]), own["scheduler"]
        if workers and scheduler is not None:
            problem = "--workers and --scheduler are both given"
            raise InputError(problem, "Leave out one of the two.")
        if any(tls) and scheduler is None:
            hint = "They are Dask's. The link to the peer uses --key and --peer."
            raise InputError("--tls-ca-file, --tls-cert and --tls-key need a --scheduler", hint)
        if not workers and scheduler is None:
            return site
        if not find_spec("distributed"):
            given = "--workers" if workers else "--scheduler"
            problem = f"{given} needs Dask, which is not installed"
            raise InputError(problem, "Install gcmpc[cluster].", kind=Failure.CLUSTER)
        from gcmpc.cluster.dask_pool import local_client, remote_client

        stack = ExitStack()
        if scheduler is None:
            client = stack.enter_context(local_client(workers))
        else:
            client = stack.enter_context(remote_client(scheduler, tls, timeout, plain))
        atexit.register(stack.close)
        return site.with_workers(client, timeout, plain)


def _count(workers: str | None) -> int:
    if workers is None:
        return 0
    if not (workers.isdecimal() and len(workers) < 9 and int(workers) <= MAX_LOCAL_WORKERS):
        hint = f"Give a whole number from 0 to {MAX_LOCAL_WORKERS}, such as this machine's cores."
        raise InputError(f"--workers cannot be {quoted(workers, 40)}", hint)
    return int(workers)
