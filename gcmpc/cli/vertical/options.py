"""The options of a learner's commands, and which of their values are whose under --local."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from gcmpc.cli.options import Seat, Texts, flag, option
from gcmpc.errors import InputError, bad_label, printable, quoted
from gcmpc.progress import notices
from gcmpc.settings import Setting
from gcmpc.vertical.settings import OwnColumns

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key
    from gcmpc.vertical.pairing import Ids
    from gcmpc.vertical.use.reasons import Asked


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
            problem = "with --local, --label must say whose column it is"
            raise bad_label(problem, hint)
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
