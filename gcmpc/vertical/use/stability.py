"""The population stability index of the score and of each column, against the training.

It is Σ (p − q) · ln(p / q) over about ten bins, with half a row added inside the logarithm.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from gcmpc.circuit import UInt, concatenate
from gcmpc.forest.routing import Forest
from gcmpc.mpc import SharingCircuit
from gcmpc.mpc.link import Report
from gcmpc.roles import Parties
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.table import Table
from gcmpc.table.drift import Profile
from gcmpc.vertical.consent import require_exact, to_agree
from gcmpc.vertical.logarithm import RATIO_FRACTION, log_ratio
from gcmpc.vertical.metrics.secure import Ranked, Rated, at_quantiles, summed
from gcmpc.vertical.model_share import Model
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.job import Use

BINS = 10
#: Rarer texts share one bin with the new ones.
_RARE = 0.02


class Worst(msgspec.Struct):
    index: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None


class Stability(Use[Model]):
    def __init__(
        self, model: Model, table: Table, ids: Ids | None = None, *given: Any, **job: Any
    ) -> None:
        super().__init__(model, table, replace(ids or Ids(), allow_drift=True), *given, **job)
        require_exact(self._consent, "the score's stability")

    def run(self, session: Session) -> dict[str, Any]:
        """`columns` are this party's. Only a receiver has `score` and `peer_worst`."""
        meeting = self._meeting(session, "stability", to_agree(self._consent))
        with meeting as runner, session.meter.phase("stability"):
            readings = {split.column: split.reading for split in self.model.splits}
            is_part = isinstance(self.places, np.ndarray)
            table = self.table.take(np.asarray(self.places)) if is_part else self.table
            columns = {
                name: index(then, answers.profile(table, name, readings.get(name), then))
                for name, then in self.model.profiles.items()
                if then.rows and name in table
            }
            # More digits would tell of single rows.
            worst = round(max(columns.values()), 3) if columns else None
            told = session.gather(Worst(worst), self.to)
            peers = (told[role].index for role in session.peers)
            theirs = max((index for index in peers if index is not None), default=None)
            score = self._score(session, runner)
        return {"rows": self.rows, "score": score, "columns": columns, "peer_worst": theirs}

    def _score(self, session: Session, runner: Runner) -> float | None:
        if (then := self.model.baseline) is None:
            return None
        lines = np.frombuffer(then.scores, "<u8"), np.frombuffer(then.counted, np.uint8)
        sources = [
            (Batch(session.runtime, np.stack(lines)), partial(_rated, None, then.bits)),
            (runner, partial(_rated, self.model.forest, then.bits)),
        ]
        rows = max(self.rows, len(lines[0]))
        counts = summed(session, sources, rows, 8)["counts"]
        c = _index_circuit(session.parties, len(counts), rows.bit_length(), self.to)
        found = session.runtime.run(c, {"counts": counts})
        return round(max(int(found["index"]), 0) / (16 << RATIO_FRACTION), 4) if found else None


def _rated(forest: Forest | None, bits: int, batch: Batch, report: Report) -> Rated:
    """The new rows are ranked as the positive class, and the baseline's as the other."""
    runtime, present = batch.runtime, batch.values[answers.MASK] != 0
    if forest:
        scores = replace(forest, bits=bits).sums(runtime, batch.values, report)[0, 0]
    else:
        scores = runtime.arithmetic(batch.values[0], bits)
    is_new = runtime.boolean(np.zeros_like(present)) ^ bool(forest)
    return Rated(present, {}, Ranked(scores, is_new, None))


def _index_circuit(parties: Parties, size: int, bits: int, to: str) -> SharingCircuit:
    """The bins end at the tenths of the training's scores."""
    c, count = SharingCircuit(parties), UInt(bits)
    running = c.enter("counts", bits, (size,)).reshape(2, -1).cumsum(axis=1).wrap(count)
    totals, edges = running[:, -1:], at_quantiles([*running], BINS).T
    counts = concatenate([edges, totals], axis=1) - concatenate([totals * 0, edges], axis=1)
    then, now = scaled = counts.wrap(count) * totals[::-1]
    smooth = (2 * scaled + totals[::-1]).wrap(UInt(2 * bits + 2))
    total = ((now - then) * log_ratio(smooth[1], smooth[0])).sum()
    c.output("index", (total << 4) // (totals[0, 0] * totals[1, 0]), to=to)
    return c


def index(then: Profile, now: Profile) -> float:
    """Missing values have a bin of their own."""
    counts = np.array(then.counts)
    if then.values:
        bins = np.where(counts >= _RARE * then.rows, np.arange(len(counts)), len(counts) - 1)
    else:
        bins = (counts.cumsum() - counts // 2) * BINS // (counts.sum() + 1)
    both = np.array([[*np.bincount(bins, p.counts), p.missing] for p in (then, now)])
    totals = both.sum(axis=1, keepdims=True)
    shares, logs = both / totals, np.log((both + 0.5) / totals)
    return round(max(float((shares[1] - shares[0]) @ (logs[1] - logs[0])), 0.0), 4)
