"""A model's metrics, from shares of each row's score. Only the metrics are opened.

The AUC needs the scores' histogram by class, where nobody knows a row's bin. The bins divide the
range of the scores, which stays shared too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import Int, Secret
from gcmpc.errors import InputError, ProtocolError
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime, SharingCircuit
from gcmpc.mpc.ring import Bits
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.session.batches import Batch, InProcess, Runner
from gcmpc.vertical.metrics.clear import (
    CHANCE_FRACTION,
    CURVE_POINTS,
    LOSS_FRACTION,
    PARTNER_BITS,
    CurvePoint,
    Metrics,
    Rival,
    around,
)
from gcmpc.vertical.metrics.ranking import (
    RESULT_BITS,
    VARIANCE_FRACTION,
    coarseness,
    placements,
    ranking_outputs,
)

#: A role, or "both".
Receiver: TypeAlias = str
Report: TypeAlias = Callable[[float], None]
Shares: TypeAlias = NDArray[np.uint64]

_HISTOGRAMS = "counts", "chances", "factors"


class Wish(msgspec.Struct):
    curve: bool


@dataclass(frozen=True)
class Ranked:
    """Shares of each row's log-odds, which have a bit to spare, and of its class."""

    odds: Arithmetic
    positive: Boolean
    #: Its probability, if a curve is wanted.
    chances: Arithmetic | None
    #: Shares of a `Rival`'s factors modulo 2^64, for the interval of the gain over it.
    factors: Arithmetic | None = None


@dataclass(frozen=True)
class Rated:
    """What a model makes of a batch's rows."""

    #: This party's private mask. A row counts where both have 1.
    counted: Bits
    #: Shares of (places, rows) modulo 2^64, by name. Place i counts 2^i times.
    terms: dict[str, Arithmetic]
    ranked: Ranked | None = None
    weights: Private | None = None


#: It goes to the workers, so it must pickle.
Rate: TypeAlias = Callable[[Batch, Report], Rated]


def check_curve(classes: Sequence[str]) -> None:
    if len(classes) != 2:
        raise InputError(
            f"⟦plot⟧ needs two classes, and the model has {len(classes) or 'none'}", "Leave it out."
        )


def agree_on_curve(session: Session, wanted: bool) -> bool:
    """Either party may ask for one. Its points go to whoever gets the metrics."""
    theirs = any(wish.curve for wish in session.gather(Wish(wanted)).values())
    if theirs and not wanted:
        notices.warning(
            f"The peer gives ⟦plot⟧, so up to {CURVE_POINTS} points of a curve are opened."
        )
    return theirs


def totals(runtime: Runtime, counted: Bits, terms: Arithmetic) -> Shares:
    return runtime.masked(terms, counted).sum(axis=1).share


def entered_total(c: SharingCircuit, name: str, places: int) -> Secret:
    weights = np.array([1 << place for place in range(places)], object)
    return (c.enter(name, 64, (places,)) * weights).sum()


def measure(
    session: Session,
    runner: Runner,
    rate: Rate,
    rows: int,
    to: Receiver,
    unit: float = 1.0,
    *,
    rival: Rival | None = None,
    most_weight: int = 1,
) -> Metrics | None:
    """None for the party that is not to see them. A regression's errors are in `unit`s.

    With weights, the result's `rows` is their sum.
    """
    rows *= most_weight
    runtime, bits, products = session.runtime, rows.bit_length(), None
    c = SharingCircuit(session.parties)
    sums = summed(session, [(runner, rate)], rows, min(max(24 - bits, 9), 12))
    for name in [name for name in sums if name not in _HISTOGRAMS]:
        c.output(name, entered_total(c, name, len(sums[name])), to=to)
    if "counts" in sums and most_weight == 1:
        counts = runtime.arithmetic(sums["counts"], bits + 1).extend(64).reshape(2, -1)
        placed = placements(counts)
        if lost := coarseness(bits):
            placed = runtime.arithmetic(placed.truncate(lost).share, 64)
        sums["placements"] = (placed * counts * placed).sum(axis=1).share
        if "factors" in sums:
            factors = runtime.arithmetic(sums.pop("factors"), bits + PARTNER_BITS)
            total = (placed * factors.extend(64, signed=True).reshape(2, -1)).sum()
            # The last digits would tell of single rows.
            opened = runtime.reveal(total[None].truncate(bits + 4), to, signed=True)
            products = None if opened is None else float(opened[0]) * 2**lost
    if "counts" in sums:
        ranking_outputs(c, sums, bits, to)
    found = runtime.run(c, sums)
    if found and not found.get("right", 0) <= found["rows"] <= rows:
        raise ProtocolError(
            "the peer's shares give more right predictions, or rows, than there are"
        )
    if not found:
        return None
    result = _metrics(found, unit)
    if result.auc is None or "variance" not in found:
        return result
    variance = int(found["variance"]) / (1 << VARIANCE_FRACTION)
    gain = rival.gain(result.auc, variance, products) if rival and products is not None else None
    return replace(result, auc_interval=around(result.auc, variance), gain_interval=gain)


def summed(
    session: Session, sources: Sequence[tuple[Runner, Rate]], rows: int, bin_bits: int
) -> dict[str, Shares]:
    """Shares of the terms' totals. Ranked rows add `_HISTOGRAMS`, on one set of bins."""
    scoring, ranking = (partial(session.progress, step) for step in ("Scoring", "Ranking"))
    parts = [part for runner, rate in sources for part in runner.run(_Summing(rate), scoring)]
    found = [[part.sums for part in parts]]
    if odds_bits := parts[0].odds_bits:
        bin_bits = min(bin_bits, odds_bits - 1)
        extremes = np.stack([part.extremes for part in parts])
        bins = *_range(session, extremes, odds_bits, bin_bits), bin_bits, rows.bit_length()
        found.append([h for own, rate in sources for h in own.run(_Binning(rate, *bins), ranking)])
    return {name: np.sum([part[name] for part in own], axis=0) for own in found for name in own[0]}


@dataclass(frozen=True)
class _Sums:
    sums: dict[str, Shares]
    #: The highest log-odds, and the negative of the lowest.
    extremes: Shares
    odds_bits: int = 0


@dataclass(frozen=True)
class _Summing:
    rate: Rate

    def __call__(self, batch: Batch, report: Report) -> _Sums:
        runtime = batch.runtime
        rated = batch.kept["rated"] = self.rate(batch, report)
        terms = {"rows": runtime.constant(np.ones((1, len(rated.counted)), int), 64), **rated.terms}
        terms = {name: rated.weights * x for name, x in terms.items()} if rated.weights else terms
        sums = {name: totals(runtime, rated.counted, values) for name, values in terms.items()}
        if (ranked := rated.ranked) is None:
            return _Sums(sums, np.zeros(2, np.uint64))
        # Rows that do not count get the least value, so that the bins do not depend on them.
        odds, lift = ranked.odds, 1 << ranked.odds.bits - 2
        lifted = runtime.masked(mpc.stack([odds, -odds]) + lift, rated.counted)
        extremes = lifted.T.map(lambda rows: np.pad(rows, ((0, 1), (0, 0)))).max() - lift
        return _Sums(sums, extremes.share.astype(np.uint64), odds.bits)


def _range(session: Session, extremes: Shares, bits: int, bin_bits: int) -> tuple[int, int]:
    """Shares of the lowest log-odds, and bitwise ones of the shift that makes the bins."""
    c = SharingCircuit(session.parties)
    high, negated = c.enter("extremes", bits, extremes.shape).wrap(Int(bits)).max(axis=0)
    limits = [1 << width for width in range(bin_bits, bits)]
    c.leave("low", -negated, bits)
    c.leave("shift", (high + negated >= np.array(limits)).sum(), 8, bitwise=True)
    found = session.runtime.run(c, {"extremes": extremes})
    return int(found["low"]), int(found["shift"])


@dataclass(frozen=True)
class _Binning:
    """Shares of `_HISTOGRAMS`, each of 2 · bins with the positive rows in the second half."""

    rate: Rate
    low: int
    shift: int
    bin_bits: int
    row_bits: int

    def __call__(self, batch: Batch, report: Report) -> dict[str, Shares]:
        runtime = batch.runtime
        rated: Rated = batch.kept.get("rated") or self.rate(batch, lambda done: None)
        assert rated.ranked
        index = mpc.concatenate([self._bins(runtime, rated.ranked), rated.ranked.positive[None]])
        ones = runtime.constant(np.ones(len(rated.counted), int), 64)
        lines = (
            rated.weights * ones if rated.weights else ones,
            rated.ranked.chances,
            rated.ranked.factors,
        )
        widths, sums = (1, CHANCE_FRACTION, PARTNER_BITS), {}
        for name, line, width in zip(_HISTOGRAMS, lines, widths, strict=True):
            if line is None:
                continue
            values = runtime.masked(line[None].narrow(self.row_bits + width), rated.counted)
            sums[name] = np.zeros(1 << len(index), np.uint64)
            for part in mpc.chunks(len(rated.counted), 1 << len(index)):
                report(part.start / len(rated.counted) if name == "counts" else 1.0)
                sums[name] += index[:, part].scatter(values[:, part]).share[0]
        report(1.0)
        return sums

    def _bins(self, runtime: Runtime, ranked: Ranked) -> Boolean:
        odds = ranked.odds
        digits = (odds - runtime.arithmetic(self.low, odds.bits)).to_boolean()
        for stage in reversed(range((odds.bits - self.bin_bits).bit_length())):
            step, kept = 1 << stage, slice(self.bin_bits + (1 << stage) - 1)
            padded = digits.map(partial(np.pad, pad_width=((0, step), (0, 0))))
            moves = runtime.boolean(self.shift >> stage & 1)
            digits = digits[kept] ^ moves & (digits[kept] ^ padded[step:][kept])
        return digits[: self.bin_bits]


def _metrics(found: dict[str, NDArray[Any]], unit: float) -> Metrics:
    rows = int(found["rows"])

    def mean(name: str, scale: float = 1.0) -> float | None:
        return int(found[name]) / rows * scale if name in found and rows else None

    def ranking(name: str) -> float | None:
        return (
            round(int(found[name]) / (1 << RESULT_BITS), 6) if found.get("both_classes") else None
        )

    squares = mean("squares")
    points = found["curve"].tolist() if "curve" in found else []
    return Metrics(
        rows,
        accuracy=int(found["right"]) / rows if "right" in found and rows else None,
        log_loss=mean("loss", 2.0**-LOSS_FRACTION),
        auc=ranking("auc"),
        ks=ranking("ks"),
        rmse=None if squares is None else squares**0.5 * unit,
        mae=mean("errors", unit),
        curve=tuple(CurvePoint(n, true, p / (1 << CHANCE_FRACTION)) for n, true, p in points if n),
    )


def compared(
    session: Session, runner: Runner, rate: Rate, rows: int, to: Receiver, rival: Rival | None
) -> Metrics | None:
    """For two classes. Only the holder has the `rival`, so the shares are gathered where it is."""
    parts = runner.run(partial(_gathered, rate), lambda done: None)
    lines = {name: np.concatenate([p[name] for p, _ in parts], axis=-1) for name in parts[0][0]}
    factors = np.zeros(len(lines["counted"]), np.int64)
    if rival:
        factors[lines["counted"]] = rival.factors
    here, again = InProcess(session.runtime, factors), _Gathered(lines, parts[0][1])
    return measure(session, here, again, rows, to, rival=rival)


def _gathered(rate: Rate, batch: Batch, report: Report) -> tuple[dict[str, NDArray[Any]], int]:
    rated = rate(batch, report)
    ranked = rated.ranked
    assert ranked
    shared = {"odds": ranked.odds, "positive": ranked.positive, "chances": ranked.chances}
    lines = {name: x.share for name, x in (rated.terms | shared).items() if x is not None}
    return lines | {"counted": rated.counted}, ranked.odds.bits


@dataclass(frozen=True)
class _Gathered:
    lines: dict[str, NDArray[Any]]
    odds_bits: int

    def __call__(self, batch: Batch, report: Report) -> Rated:
        runtime, lines = batch.runtime, dict(self.lines)
        odds = runtime.arithmetic(lines.pop("odds"), self.odds_bits)
        positive, counted = runtime.boolean(lines.pop("positive")), lines.pop("counted")
        terms = {name: runtime.arithmetic(line, 64) for name, line in lines.items()}
        factors = runtime.arithmetic(batch.values, 64)
        return Rated(counted, terms, Ranked(odds, positive, terms.pop("chances", None), factors))
