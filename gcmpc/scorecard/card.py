"""A scorecard that is open whole: how all parties open it, its files, and its use alone."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from gcmpc.forest.export import JoinedTable, open_splits, read_export, unfit_share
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
from gcmpc.vertical.model_share import check_shares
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
    session.agree("scorecard export", {})
    check_shares(session, model)

    def opened(shares: Sequence[int], which: Any = slice(None)) -> list[int]:
        words = session.runtime.arithmetic(np.array(shares, np.uint64)[which], SCORE_BITS)
        return np.asarray(session.runtime.reveal(words, "both", signed=True)).tolist()  # type: ignore[no-any-return]

    with session.meter.phase("opening"):
        base, *betas = opened([model.base, *model.coefficients])
        kept = [(beta, places) for beta, places in zip(betas, model.places, strict=True) if beta]
        nodes = [place for _, places in kept for place in places]
        splits, order = open_splits(session, model.splits, nodes)
        in_use = np.repeat(np.array(betas) != 0, model.widths)
        woe, values = opened(model.woe, in_use), opened(model.values, in_use)
    scale, columns = model.scale, []
    for beta, places in kept:
        own, order = [splits[at] for at in order[: len(places)]], order[len(places) :]
        bins, part = [], scale.points(base * UNIT) / len(kept)
        for at, name in bin_names(own).items():
            odds, test = values[at] * UNIT, _test(own[at]) if at < len(own) else ()
            points = part - scale.factor * odds
            bins.append(Bin(name, woe[at] / 2**WOE_FRACTION, points, odds, *test))
        woe, values, first = woe[len(own) + 1 :], values[len(own) + 1 :], own[0]
        head = first.column, first.owner, beta / 2**FRACTION, first.reading
        columns.append(CardColumn(*head, tuple(bins)))
    try:
        return Scorecard(model.classes, scale, base * UNIT, tuple(columns))
    except (ValueError, TypeError):
        raise unfit_share() from None


def _test(split: Split) -> tuple[Any, Any]:
    if isinstance(split.value, str):
        return split.value, split.exact
    return "inf" if split.value == np.inf else split.reading.portable(split.value), None
