"""The one rule for resuming a training: the same settings and data, from the newest common step."""

import hashlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec

from gcmpc.session import Session
from gcmpc.session.batches import Load, Spread
from gcmpc.session.saving import Checkpoint, Saved, Stamp
from gcmpc.stored import Format, damaged
from gcmpc.table import normalise
from gcmpc.vertical.inputs.rows import Rows

State = TypeVar("State")

#: A job that an earlier release began goes on with that release's bins and digest.
BINNING = "the thresholds"
RELEASES = {1: "plain quantiles", 2: "not given", 3: "padded"}

_DIGESTED_ROWS = 1 << 20


@dataclass(frozen=True)
class CheckpointKind:
    """How a learner's checkpoints are stored."""

    format: Format[Saved]
    #: What is saved at a time, such as "tree".
    step: str
    #: The name of the data's digest.
    data: str


@dataclass(frozen=True)
class SavedSteps:
    """A training's finished steps. They are saved only if all parties keep a checkpoint."""

    session: Session
    checkpoint: Checkpoint | None
    stamp: Stamp
    training: bytes

    def restored(self, kind: type[State], is_possible: Callable[[State], bool]) -> State | None:
        """The state after `stamp.count` steps, or None at the start."""
        if not self.checkpoint or (saved := self.checkpoint.open(self.stamp)) is None:
            return None
        try:
            state = msgspec.msgpack.decode(saved, type=kind)
        except (ValueError, RecursionError):
            raise damaged(self.checkpoint.name) from None
        if not is_possible(state):
            raise damaged(self.checkpoint.name)
        return state

    def save(self, count: int, state: object) -> None:
        if self.checkpoint:
            with self.session.meter.phase("saving"):
                stamp = Stamp(count, self.training.hex())
                self.checkpoint.save(stamp, msgspec.msgpack.encode(state), self.session.confirm)


def digest_in_any_order(rows: Rows, identifiers: Sequence[str], spread: Spread) -> bytes:
    """Of identified rows. No order of the file changes it, nor which spelling comes first."""
    load, starts = rows.loader(len(rows.features)), range(0, rows.count, _DIGESTED_ROWS)
    runs = (range(start, min(start + _DIGESTED_ROWS, rows.count)) for start in starts)
    parts = [partial(_sum_of_hashes, load(run), identifiers[run.start : run.stop]) for run in runs]
    tests = [(f.name, [normalise(str(value)) for value in f.values]) for f in rows.features]
    summary = tests, len(rows.classes), str(sum(spread(operator.call, parts)))
    return hashlib.sha256(msgspec.msgpack.encode(summary)).digest()


def _sum_of_hashes(load: Load, identifiers: Sequence[str]) -> int:
    texts = (text.encode(errors="surrogatepass") for text in identifiers)
    rows = zip(load().T.copy(), texts, strict=True)
    return sum(int.from_bytes(hashlib.sha256(row.tobytes() + text).digest()) for row, text in rows)
