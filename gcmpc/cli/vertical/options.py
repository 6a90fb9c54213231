"""The options of a learner's commands, and the table, model and workers that they give a party."""

import atexit
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from typer import Argument, Option

from gcmpc.cli.options import Seat, TableArguments, Texts, flag, option
from gcmpc.errors import Failure, InputError, bad_file, bad_label, printable, quoted
from gcmpc.progress import notices
from gcmpc.settings import Setting
from gcmpc.stored import Format, reading
from gcmpc.vertical.settings import OwnColumns

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key
    from gcmpc.vertical.model_share import ModelShare
    from gcmpc.vertical.pairing import Ids
    from gcmpc.vertical.site import Site
    from gcmpc.vertical.use.reasons import Asked

MAX_LOCAL_WORKERS = 256

Model = TypeVar("Model", bound="ModelShare")
Tables = Annotated[
    list[Path],
    Argument(
        metavar="TABLE", help="This party's CSV, TSV, xlsx or Parquet file. --local takes one each."
    ),
]
Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="FILE", help="This party's model share. --local takes one each."),
]
ModelFile = Annotated[Path, Argument(metavar="FILE", help="A model share, or an exported model.")]
MaxRowsPerId = Annotated[
    int | None, Setting("Let the label's holder have N rows for an identifier. All give it.", "N")
]
Weight = Annotated[Texts, Setting("Each row's weight. The label's holder gives it.", "COLUMN")]
ReasonCodes = Annotated[
    Texts, Setting("What peers may see for this party's column. May be repeated.", "COLUMN=CODE")
]


@dataclass(frozen=True)
class MatchingOptions:
    id_match: Literal["folded", "exact", "number", "alphanumeric"] | None = option(
        "How identifiers are compared: without letter case (folded, the default), as they are, "
        "without leading zeros, or without punctuation. All give the same."
    )
    max_peer_rows: int | None = option(
        "Match against no more of a peer's identifiers. By default, ten times this table's rows or "
        "100,000, whichever is more.",
        "N",
    )


@dataclass(frozen=True)
class KeyOptions(MatchingOptions):
    """Under --local a column is every party's, unless it is marked: `a:COLUMN`."""

    identifier: Texts = option(
        "Match rows by this column, not by position. Several make one key.", "COLUMN", name="--id"
    )
    person: Texts = option("Which of several --id columns name a person. All give it.", "COLUMN")

    def key(self, seat: Seat) -> "Key | None":
        from gcmpc.table.identifiers import Key
        from gcmpc.vertical.pairing import needs_id

        columns = tuple(dict.fromkeys(seat.mine(self.identifier)))
        if self.id_match and not columns:
            raise needs_id()
        person = tuple(seat.mine(self.person))
        return Key.given(columns, self.id_match, person) if columns else None


@dataclass(frozen=True)
class PairingOptions(KeyOptions):
    """For a command that uses a trained model."""

    by_position: bool = flag("Pair rows by position, though training matched them.")
    allow_drift: bool = flag("Go on though one of your columns is not as in training.")
    max_rows_per_id: MaxRowsPerId = None

    def ids(self, seat: Seat) -> "Ids":
        from gcmpc.vertical.pairing import Ids

        columns = tuple(dict.fromkeys(seat.mine(self.identifier)))
        limits = self.max_peer_rows, self.allow_drift, self.max_rows_per_id
        return Ids(columns, self.id_match, self.by_position, *limits)


@dataclass(frozen=True)
class ColumnOptions(KeyOptions):
    """Under --local, `a:COLUMN` and `b:COLUMN` are one party's."""

    label: Texts = option("This party's label. With --local, a:COLUMN or b:COLUMN.", "COLUMN")
    positive: Texts = option("The label's true value. Every other is false.", "VALUE")
    ignore: Texts = option("Leave this column out. May be repeated.", "COLUMN")
    categorical: Texts = option("Take this column's numbers as names. May be repeated.", "COLUMN")
    max_rows_per_id: MaxRowsPerId = None

    def columns(self, seat: Seat, table: "Table", target: str | None = None) -> OwnColumns:
        label = seat.own_text("--label", self.label)
        if seat.local and target is None and self.label == [label]:
            hint = "Give --label a:{0} or --label b:{0}.".format(printable(label, 60))
            raise bad_label("with --local, --label must say whose column it is", hint)
        positive = seat.holders_text("--positive", self.positive, label)
        ignore = seat.own_columns(table, "--ignore", self.ignore)
        categorical = seat.own_columns(table, "--categorical", self.categorical)
        limits = self.max_peer_rows, self.max_rows_per_id
        return OwnColumns(label, positive, self.key(seat), ignore, categorical, *limits)


@dataclass(frozen=True)
class ReasonOptions:
    explain: bool = flag("Add what each column did to the score. All give it.")
    reasons: int = option("Add each row's N worst codes, in order. All give it.", "N", 0)
    reason_code: ReasonCodes = None

    def asked(self, seat: Seat, columns: Sequence[str]) -> "Asked":
        from gcmpc.vertical.use.reasons import Asked

        return Asked(self.explain, self.reasons, own_codes(seat, self.reason_code, columns))


def own_codes(seat: Seat, given: Texts, columns: Sequence[str]) -> dict[str, str]:
    """Under --local, a column with no mark is that of whoever has it."""
    codes: dict[str, str] = {}
    for text in seat.mine(given):
        whole = [name for name in columns if text.startswith(f"{name}=")]
        name = max(whole, key=len, default=text.partition("=")[0])
        code = text[len(name) + 1 :]
        if not code or codes.setdefault(name, code) != code:
            hint = "Give COLUMN=CODE, once for each column."
            raise InputError(f"--reason-code cannot be {quoted(text)}", hint)
        if seat.local and text in (given or ()) and name.lower() not in map(str.lower, columns):
            del codes[name]
    return codes


def note_pairing(seat: Seat, key: "Key | None", ids: "Ids | None" = None) -> None:
    """For a training's `key`, or a model's with what its user has said."""
    said = key or (ids and (ids.columns or ids.by_position))
    if not said and not (seat.local and seat.index):
        notices.warning(
            "Rows are paired by position, so all tables must hold the same rows in the same "
            "order. To match them by an identifier, all parties give --id COLUMN."
        )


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
