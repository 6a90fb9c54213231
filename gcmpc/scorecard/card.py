"""A scorecard that is open whole: how all parties open it, its files, and its use alone."""

import hashlib
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from gcmpc.forest.splits import Split, by_column
from gcmpc.roles import Role
from gcmpc.scorecard.circuits import FRACTION
from gcmpc.scorecard.logistic import SCORE_BITS
from gcmpc.scorecard.model import UNIT, ScorecardShare, bin_names
from gcmpc.scorecard.rows import WOE_FRACTION
from gcmpc.scorecard.settings import PointScale
from gcmpc.session import Session
from gcmpc.stored import FilePath, damaged, writing
from gcmpc.table import Reading, Table, encode_table
from gcmpc.vertical.inputs.labels import Classes
from gcmpc.vertical.use.export import JoinedTable, open_splits, opening, read_export
from gcmpc.vertical.use.prediction import Predictions

FORMAT, VERSION = "gcmpc-scorecard", 1
MAX_FILE_BYTES = 1 << 26
_TABLE = "column", "bin", "woe", "points"


class Bin(msgspec.Struct, frozen=True, omit_defaults=True):
    bin: str
    woe: float
    #: With an equal part of the base, so that a row's points are the sum of its bins'.
    points: float
    log_odds: float
    #: A range's upper end, or a text. The last bin has none, and takes what is left.
    value: int | float | str | None = None
    exact: bool | None = None


class CardColumn(msgspec.Struct, frozen=True):
    name: str
    owner: Role
    coefficient: float
    reading: Reading
    bins: tuple[Bin, ...]

    def splits(self) -> list[Split]:
        like, found = self.reading, []
        for each in self.bins[:-1]:
            value: Any = each.value
            if like.kind != "text":
                value = np.inf if value == "inf" else like.from_portable(value)
            found.append(Split(self.owner, self.name, like, value, each.exact))
        return found


class Scorecard(msgspec.Struct, frozen=True):
    """The columns that were kept, as `export` gives them. The second class is the positive one."""

    classes: Classes
    scale: PointScale
    intercept: float
    columns: tuple[CardColumn, ...]

    def __post_init__(self) -> None:
        by_column(split for column in self.columns for split in column.splits())
        if len(self.classes) != 2 or any(len(column.bins) < 2 for column in self.columns):
            raise ValueError("the card is not complete")

    def predict(self, table: Table, *, proba: bool = False) -> Predictions:
        """For a table with all parties' columns."""
        joined = JoinedTable(table, [s for column in self.columns for s in column.splits()])
        odds = np.full(table.rows, self.intercept)
        for column in self.columns:
            *values, rest = (each.log_odds for each in column.bins)
            odds += np.select([*map(joined.holds, column.splits())], values, rest)
        return Predictions.of_scores(self.classes, odds[None], proba, self.scale.points(odds))

    def table(self) -> dict[str, list[Any]]:
        """A line for each bin. A name that all parties have is marked with its owner."""
        names = [column.name for column in self.columns]
        lines = [
            (f"{c.owner}:" * (names.count(c.name) > 1) + c.name, b.bin, b.woe, b.points)
            for c in self.columns
            for b in c.bins
        ] or [("(base)", "(all)", 0.0, self.scale.points(self.intercept))]
        return {name: [line[at] for line in lines] for at, name in enumerate(_TABLE)}

    def encode(self, path: FilePath) -> bytes:
        """JSON, or the table for a name that ends as a table's does."""
        if str(path).lower().endswith((".csv", ".tsv", ".gz", ".xlsx", ".parquet")):
            return encode_table(path, self.table())
        header = {"format": FORMAT, "version": VERSION, "sha256": self._digest()}
        return msgspec.json.format(msgspec.json.encode(header | msgspec.to_builtins(self))) + b"\n"

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write the file of `gcmpc scorecard export`."""
        with writing(path, secret=False, replace=force) as file:
            file.write(self.encode(path))

    @classmethod
    def load(cls, path: FilePath) -> "Scorecard":
        """Read the JSON of `save` or of `gcmpc scorecard export`."""
        header, card = read_export(path, FORMAT, VERSION, cls, MAX_FILE_BYTES)
        if card._digest() != header.sha256:
            raise damaged(path)
        return card

    def _digest(self) -> str:
        """Of the content, so that a change of layout is no damage."""
        return hashlib.sha256(msgspec.msgpack.encode(self, order="sorted")).hexdigest()


def export(session: Session, model: ScorecardShare) -> Scorecard:
    """All learn all of each column that was kept, and nothing of the others."""

    def opened(shares: Sequence[int], which: Any = slice(None)) -> Any:
        words = session.runtime.arithmetic(np.array(shares, np.uint64)[which], SCORE_BITS)
        return np.asarray(session.runtime.reveal(words, "both", signed=True)).tolist()

    with opening(session, model, {}):
        base, *betas = opened([model.base, *model.coefficients])
        kept = [(beta, places) for beta, places in zip(betas, model.places, strict=True) if beta]
        splits, order = open_splits(session, model.splits, [at for _, own in kept for at in own])
        in_use, each = np.repeat(np.array(betas) != 0, model.widths), (splits[at] for at in order)
        bins = zip(opened(model.woe, in_use), opened(model.values, in_use), strict=True)
        scale, columns = model.scale, []
        for beta, places in kept:
            own, numbers = [*islice(each, len(places))], [*islice(bins, len(places) + 1)]
            found, part = [], scale.points(base * UNIT) / len(kept)
            for at, name in bin_names(own).items():
                woe, odds = numbers[at][0] / 2**WOE_FRACTION, numbers[at][1] * UNIT
                found.append(Bin(name, woe, part - scale.factor * odds, odds, *_end(own, at)))
            head = own[0].column, own[0].owner, beta / 2**FRACTION, own[0].reading
            columns.append(CardColumn(*head, tuple(found)))
        return Scorecard(model.classes, scale, base * UNIT, tuple(columns))


def _end(splits: Sequence[Split], at: int) -> tuple[Any, Any]:
    """A bin's `value` and `exact`."""
    if at == len(splits):
        return None, None
    if isinstance(value := splits[at].value, str):
        return value, splits[at].exact
    return "inf" if value == np.inf else splits[at].reading.portable(value), None
