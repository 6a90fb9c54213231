"""Opening all parties' splits, and predicting from the open trees without a peer."""

import codecs
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gcmpc.errors import InputError, ProtocolError, bad_file, bad_table, past_limit, quoted
from gcmpc.forest.splits import Split, by_column
from gcmpc.forest.trees import ROOT, Leaf, OpenView
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.settings import Values
from gcmpc.stored import FilePath, check_version, reading
from gcmpc.table import Column, Table
from gcmpc.table.table import name_key
from gcmpc.vertical.model_share import ModelShare, check_shares
from gcmpc.vertical.use.answers import check_column

Body = TypeVar("Body")


class OwnSplits(msgspec.Struct):
    splits: list[Split]
    #: For each node that is opened, the place of its split, or None if it is another party's.
    places: list[Annotated[int, msgspec.Meta(ge=0)] | None]


class ExportHeader(msgspec.Struct):
    format: str
    version: int
    sha256: str


def read_export(
    path: FilePath, name: str, version: int, kind: type[Body], limit: int, *within: str
) -> tuple[ExportHeader, Body]:
    """The JSON file of `gcmpc LEARNER export`, whose format has the `name` gcmpc-LEARNER.

    Its header lies `within` these keys.
    """
    learner = name.removeprefix("gcmpc-")
    noun = "boosted model" if learner == "boost" else learner
    with reading(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise past_limit(
                f"{path} is larger than {limit:,} bytes, the limit for a {noun}",
                f"Check that it is the file from `gcmpc {learner} export`.",
            )
        data = file.read(limit).removeprefix(codecs.BOM_UTF8)
    try:
        part: Any = data
        for key in within:
            part = msgspec.json.decode(part, type=dict[str, msgspec.Raw])[key]
        header = msgspec.json.decode(part, type=ExportHeader, strict=False)
        if header.format == name and header.version >= 1:
            check_version(path, name, header.version, version)
            return header, msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, KeyError, RecursionError, UnicodeDecodeError):
        pass
    raise bad_file(
        f"{path} is damaged, or is not an exported {noun}",
        f"Use the JSON file from `gcmpc {learner} export`, or restore it from a copy.",
    )


def json_digest(content: Any) -> str:
    """Of the content, so that a change of layout is no damage."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@contextmanager
def opening(session: Session, model: ModelShare, shared: Values) -> Iterator[None]:
    """In the block, a `ValueError` says that what the parties have opened is no model."""
    session.agree(f"{model.learner} export", shared)
    check_shares(session, model)
    with session.meter.phase("opening"):
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError):
            raise ProtocolError("a peer's share of the model does not fit this one") from None


def open_splits(
    session: Session, splits: Sequence[Split], nodes: Sequence[int | None]
) -> tuple[tuple[Split, ...], list[int]]:
    """All parties' splits at some nodes, A's first, and each node's place among them.

    `nodes` has each one's place among this party's `splits`, or None for a peer's.
    """
    used = {at: place for place, at in enumerate(sorted({at for at in nodes if at is not None}))}
    portable = [replace(splits[at], reading=splits[at].reading.of_values()) for at in used]
    own = OwnSplits(portable, [None if at is None else used[at] for at in nodes])
    every: list[Split] = []
    joined: list[tuple[int, int]] = []
    for role, told in session.gather(own).items():
        places = [(node, at) for node, at in enumerate(told.places) if at is not None]
        owners = {split.owner for split in told.splits}
        if owners - {role} or any(at >= len(told.splits) for _, at in places):
            raise ValueError("a split is missing, or is not its sender's")
        joined += [(node, len(every) + at) for node, at in places]
        every += told.splits
    if sorted(node for node, _ in joined) != list(range(len(nodes))):
        raise ValueError("a node has no split, or two")
    return tuple(every), [place for _, place in sorted(joined)]


class JoinedTable:
    """All parties' columns. A party's NAME is the table's NAME, or has its role: `a:NAME`."""

    def __init__(self, table: Table, splits: Iterable[Split]) -> None:
        self._rows, self._columns = table.rows, dict[tuple[Role, str], Column]()
        owners: dict[str, Role] = {}
        for (owner, name), own in by_column(splits).items():
            found = f"{owner}:{name}" if f"{owner}:{name}" in table else name
            if (first := owners.setdefault(name_key(found), owner)) != owner:
                marked = " and ".join(quoted(f"{role}:{name}") for role in sorted([first, owner]))
                raise bad_table(
                    f"two parties have a column {quoted(name)}, and the model uses both",
                    f"Name them {marked} in {table.source}.",
                )
            self._columns[owner, name] = table.column(found, own[0].reading)
            check_column(own, self._columns[owner, name])

    def holds(self, split: Split, rows: slice | NDArray[np.intp] = slice(None)) -> Bits:
        return split.holds(self._columns[split.owner, split.column], rows)

    def leaves(self, tree: OpenView) -> Iterator[tuple[Leaf, NDArray[np.intp]]]:
        """Each leaf, with the rows that reach it."""
        reached = {ROOT: np.arange(self._rows)}
        for node, split in sorted(tree.splits.items()):
            rows = reached.pop(node)
            holds = self.holds(split, rows)
            reached[2 * node], reached[2 * node + 1] = rows[holds], rows[~holds]
        return ((tree.values[node], rows) for node, rows in reached.items())
