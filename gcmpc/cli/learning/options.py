"""The options of a learner's commands, and which of their values are whose under --local."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from gcmpc.cli.driver import Seat
from gcmpc.errors import Failure, InputError, printable
from gcmpc.progress import notices

if TYPE_CHECKING:
    from gcmpc.learning.settings import Binning, Columns
    from gcmpc.table import Table

Value = TypeVar("Value")

Tables = Annotated[
    list[Path],
    Argument(
        metavar="TABLE", help="This party's CSV, TSV, xlsx or Parquet file. --local takes two."
    ),
]
Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="FILE", help="This party's half of the model. --local takes two."),
]
Identifiers = Annotated[
    list[str] | None,
    Option("--id", metavar="COLUMN", help="Match rows by this column, and not by position."),
]


@dataclass(frozen=True)
class ColumnOptions:
    """Under --local, `a:COLUMN` and `b:COLUMN` are one party's."""

    label: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="This party's label. With --local, a:COLUMN or b:COLUMN."),
    ] = None
    positive: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="The label's true value. Every other is false."),
    ] = None
    identifier: Identifiers = None
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this column out. May be repeated.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Take this column's numbers as names. May be repeated."),
    ] = None

    def columns(self, seat: Seat, table: "Table", settings: "Binning") -> "Columns":
        from gcmpc.learning.settings import Columns

        label = own_text(seat, "--label", self.label)
        if seat.local and settings.target is None and self.label == [label]:
            name = printable(label, 60)
            raise InputError(
                "with --local, --label must say whose column it is",
                f"Give --label a:{name} or --label b:{name}.",
                kind=Failure.LABEL,
            )
        positive = own_text(seat, "--positive", self.positive)
        if seat.local and label is None and self.positive == [positive]:
            positive = None  # it has no mark, so it is for the party that has the label
        return Columns(
            label,
            positive,
            own_text(seat, "--id", self.identifier),
            _own_columns(seat, table, "--ignore", self.ignore),
            _own_columns(seat, table, "--categorical", self.categorical),
        )


def own_text(seat: Seat, option: str, values: Sequence[str] | None) -> str | None:
    """An option of one value. Under --local it is marked, the same for both, or given twice."""
    return shared_or_own(seat, option, seat.mine(values))


def shared_or_own(seat: Seat, option: str, values: Sequence[Value] | None) -> Value | None:
    return values[0] if values and len(values) == 1 else seat.own_if_given(option, values)


def check_distinct(option: str, outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse a file that would be written twice, or written over an input."""
    paths = [path.resolve() for path in (*outputs, *inputs)]
    for output in outputs:
        if paths.count(output.resolve()) > 1:
            raise InputError(
                f"{option} names {output}, which this command uses for another file too",
                "Give each file a name of its own.",
                kind=Failure.WRITE,
            )


def _own_columns(
    seat: Seat, table: "Table", option: str, values: Sequence[str] | None
) -> tuple[str, ...]:
    names = []
    for name in seat.mine(values):
        if seat.local and name in (values or ()) and name not in table:
            notices.warning(f"{table.source} has no column '{printable(name, 60)}' for {option}.")
        else:
            names.append(name)
    return tuple(names)
