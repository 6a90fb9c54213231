"""A model's metrics, from shares of each row's score. Only the metrics are opened.

The AUC needs the scores' histogram by class, where nobody knows a row's bin. The bins divide the
range of the scores, which stays shared too.

The intervals are by DeLong, DeLong and Clarke-Pearson (1988). A row's placement is the share of the
other class that it is ranked rightly against. The AUC is their mean in either class, and its
variance follows from theirs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import Int, Secret, UInt, concatenate, stack, where
from gcmpc.errors import ProtocolError
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime, SharingCircuit
from gcmpc.mpc.link import Report
from gcmpc.mpc.ring import Bits
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.vertical.metrics import clear
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, CURVE_ROWS, CurvePoint, Metrics, Rival

#: A role, or "both".
Receiver: TypeAlias = str
Shares: TypeAlias = NDArray[np.uint64]

RESULT_BITS, VARIANCE_FRACTION = 24, 40
#: The bits that a row's value has in each histogram.
_HISTOGRAMS = {"counts": 1, "chances": CHANCE_FRACTION, "factors": clear.PARTNER_BITS}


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
    if "counts" in sums:
        products = _add_placements(runtime, sums, bits, to) if most_weight == 1 else None
        _add_ranking(c, sums, bits, to)
    if not (found := runtime.run(c, sums)):
        return None
    if not found.get("right", 0) <= found["rows"] <= rows:
        raise ProtocolError("a peer's shares give more right predictions, or rows, than there are")
    result = _metrics(found, unit)
    if result.auc is None or "variance" not in found:
        return result
    variance = int(found["variance"]) / (1 << VARIANCE_FRACTION)
    gain = rival.gain(result.auc, variance, products) if rival and products is not None else None
    return replace(result, auc_interval=clear.around(result.auc, variance), gain_interval=gain)


def compared(
    session: Session, runner: Runner, rate: Rate, rows: int, to: Receiver, rival: Rival | None
) -> Metrics | None:
    """For two classes. Only the holder has the `rival`, so the shares are gathered where it is."""
    runtime, parts = session.runtime, runner.run(partial(_gathered, rate), lambda done: None)
    lines = {name: np.concatenate([p[name] for p, _ in parts], axis=-1) for name in parts[0][0]}
    odds = runtime.arithmetic(lines.pop("odds"), parts[0][1])
    positive, counted = runtime.boolean(lines.pop("positive")), lines.pop("counted")
    terms = {name: runtime.arithmetic(line, 64) for name, line in lines.items()}
    factors = np.zeros(len(counted), np.int64)
    factors[counted] = rival.factors if rival else 0
    ranked = Ranked(odds, positive, terms.pop("chances", None), runtime.arithmetic(factors, 64))
    rated = Rated(counted, terms, ranked)
    return measure(session, Batch(runtime, factors), lambda *_: rated, rows, to, rival=rival)


def summed(
    session: Session, sources: Sequence[tuple[Runner, Rate]], rows: int, bin_bits: int
) -> dict[str, Shares]:
    """Shares of the terms' totals. Ranked rows add `_HISTOGRAMS`, on one set of bins."""

    def run(step: str, work: Callable[..., Any]) -> list[Any]:
        report = partial(session.progress, step)
        return [part for own, rate in sources for part in own.run(partial(work, rate), report)]

    sums, extremes, widths = zip(*run("Scoring", _sums), strict=True)
    found = [[*sums]]
    if odds_bits := widths[0]:
        bin_bits = min(bin_bits, odds_bits - 1)
        low, shift = _range(session, np.stack(extremes), odds_bits, bin_bits)
        bins = partial(_bins, low, shift, bin_bits)
        found.append(run("Ranking", partial(_histograms, bins, rows.bit_length())))
    return {name: np.sum([part[name] for part in own], axis=0) for own in found for name in own[0]}


def _sums(rate: Rate, batch: Batch, report: Report) -> tuple[dict[str, Shares], Shares, int]:
    """The totals, the highest log-odds with the negative of the lowest, and their bits."""
    runtime = batch.runtime
    rated = batch.kept["rated"] = rate(batch, report)
    terms = {"rows": runtime.constant(np.ones((1, len(rated.counted)), int), 64), **rated.terms}
    terms = {name: rated.weights * x for name, x in terms.items()} if rated.weights else terms
    sums = {name: totals(runtime, rated.counted, values) for name, values in terms.items()}
    if (ranked := rated.ranked) is None:
        return sums, np.zeros(2, np.uint64), 0
    # Rows that do not count get the least value, so that the bins do not depend on them.
    odds, lift = ranked.odds, 1 << ranked.odds.bits - 2
    lifted = runtime.masked(mpc.stack([odds, -odds]) + lift, rated.counted)
    extremes = lifted.T.map(lambda rows: np.pad(rows, ((0, 1), (0, 0)))).max() - lift
    return sums, extremes.share.astype(np.uint64), odds.bits


def _range(session: Session, extremes: Shares, bits: int, bin_bits: int) -> tuple[int, int]:
    """Shares of the lowest log-odds, and bitwise ones of the shift that makes the bins."""
    c = SharingCircuit(session.parties)
    high, negated = c.enter("extremes", bits, extremes.shape).wrap(Int(bits)).max(axis=0)
    limits = [1 << width for width in range(bin_bits, bits)]
    c.leave("low", -negated, bits)
    c.leave("shift", (high + negated >= np.array(limits)).sum(), 8, bitwise=True)
    found = session.runtime.run(c, {"extremes": extremes})
    return int(found["low"]), int(found["shift"])


def _bins(low: int, shift: int, bin_bits: int, runtime: Runtime, odds: Arithmetic) -> Boolean:
    digits = (odds - runtime.arithmetic(low, odds.bits)).to_boolean()
    for stage in reversed(range((odds.bits - bin_bits).bit_length())):
        step, kept = 1 << stage, slice(bin_bits + (1 << stage) - 1)
        padded = digits.map(partial(np.pad, pad_width=((0, step), (0, 0))))
        moves = runtime.boolean(shift >> stage & 1)
        digits = digits[kept] ^ moves & (digits[kept] ^ padded[step:][kept])
    return digits[:bin_bits]


def _histograms(
    bins: Callable[..., Boolean], row_bits: int, rate: Rate, batch: Batch, report: Report
) -> dict[str, Shares]:
    """Shares of `_HISTOGRAMS`, each of 2 · bins with the positive rows in the second half."""
    rated: Rated = batch.kept.get("rated") or rate(batch, lambda done: None)
    runtime, ranked, rows, sums = batch.runtime, rated.ranked, len(rated.counted), {}
    assert ranked
    index = mpc.concatenate([bins(runtime, ranked.odds), ranked.positive[None]])
    ones = runtime.constant(np.ones(rows, int), 64)
    lines = rated.weights * ones if rated.weights else ones, ranked.chances, ranked.factors
    for (name, width), line in zip(_HISTOGRAMS.items(), lines, strict=True):
        if line is not None:
            values = runtime.masked(line[None].narrow(row_bits + width), rated.counted)
            sums[name] = np.zeros(1 << len(index), np.uint64)
            for part in mpc.chunks(rows, 1 << len(index)):
                report(part.start / rows if name == "counts" else 1.0)
                sums[name] += index[:, part].scatter(values[:, part]).share[0]
    report(1.0)
    return sums


def _gathered(rate: Rate, batch: Batch, report: Report) -> tuple[dict[str, NDArray[Any]], int]:
    rated = rate(batch, report)
    ranked = rated.ranked
    assert ranked
    shared = {"odds": ranked.odds, "positive": ranked.positive, "chances": ranked.chances}
    lines = {name: x.share for name, x in (rated.terms | shared).items() if x is not None}
    return lines | {"counted": rated.counted}, ranked.odds.bits


def _metrics(found: dict[str, NDArray[Any]], unit: float) -> Metrics:
    rows, figures = int(found["rows"]), dict[str, Any]()
    means = {"accuracy": ("right", 1), "log_loss": ("loss", 2.0**-clear.LOSS_FRACTION)}
    means |= {"mae": ("errors", unit), "rmse": ("squares", unit)}
    for name, (term, scale) in means.items():
        if term in found and rows:
            figures[name] = (int(found[term]) / rows) ** (0.5 if name == "rmse" else 1) * scale
    for name in ("auc", "ks") if found.get("both_classes") else ():
        figures[name] = round(int(found[name]) / (1 << RESULT_BITS), 6)
    points = found["curve"].tolist() if "curve" in found else []
    curve = tuple(CurvePoint(n, true, p / (1 << CHANCE_FRACTION)) for n, true, p in points if n)
    return Metrics(rows, curve=curve, **figures)


def _add_placements(runtime: Runtime, sums: dict[str, Any], bits: int, to: str) -> float | None:
    """Add shares of their squares' sums. It opens their products with any `Rival`'s factors."""
    counts = runtime.arithmetic(sums["counts"], bits + 1).extend(64).reshape(2, -1)
    below = counts.cumsum(axis=1) * 2 - counts  # in halves of a row
    placed = mpc.stack([counts[1].sum() * 2 - below[1], below[0]])
    if lost := _coarseness(bits):
        placed = runtime.arithmetic(placed.truncate(lost).share, 64)
    sums["placements"] = (placed * counts * placed).sum(axis=1).share
    if "factors" not in sums:
        return None
    factors = runtime.arithmetic(sums.pop("factors"), bits + clear.PARTNER_BITS)
    total = (placed * factors.extend(64, signed=True).reshape(2, -1)).sum()
    # The last digits would tell of single rows.
    opened = runtime.reveal(total[None].truncate(bits + 4), to, signed=True)
    return None if opened is None else float(opened[0]) * 2**lost


def _add_ranking(c: SharingCircuit, shares: dict[str, Any], bits: int, to: str) -> None:
    count, shape = UInt(bits), shares["counts"].shape
    # From the highest scores down.
    negatives, positives = c.enter("counts", bits, shape).reshape(2, -1)[:, ::-1]
    false, true = negatives.cumsum().wrap(count), positives.cumsum().wrap(count)
    pairs = false[-1] * true[-1]
    ordered = (negatives * ((true << 1) - positives)).sum().wrap(UInt(2 * bits))
    gap = abs(true * false[-1] - false * true[-1]).max()
    c.output("both_classes", pairs != 0, to=to)
    auc = ((ordered << RESULT_BITS - 1) // pairs).wrap(UInt(RESULT_BITS + 1))
    c.output("auc", auc, to=to)
    if "placements" in shares:
        short = auc >> RESULT_BITS - VARIANCE_FRACTION // 2
        c.output("variance", _variance(c, short, stack([false[-1], true[-1]]), bits), to=to)
    c.output("ks", (gap << RESULT_BITS) // pairs, to=to)
    if "chances" in shares:
        width = UInt(bits + CHANCE_FRACTION)
        chances = c.enter("chances", width.bits, shape).reshape(2, -1)[:, ::-1]
        sums = (false + true).wrap(count), true, chances.sum(axis=0).cumsum().wrap(width)
        c.output("curve", _points(sums), to=to)


def at_quantiles(sums: Sequence[Secret], parts: int) -> Secret:
    """As (quantiles, lines): running sums over 2^n bins, where the first passes each quantile."""
    rest, quantiles = [line[None] for line in sums], sums[0][-1] * np.arange(1, parts)
    while half := rest[0].shape[1] // 2:  # a binary search
        passed = (rest[0][:, half - 1] * parts >= quantiles)[:, None]
        rest = [where(passed, line[:, :half], line[:, half:]) for line in rest]
    return concatenate(rest, axis=1)


def _points(sums: Sequence[Secret]) -> Secret:
    """From running (rows, positives, chances). A point too near to the last, or the end, is 0."""
    total, ends = sums[0][-1], stack([line[-1] for line in sums])
    points, last = [], total * 0
    for point in at_quantiles(sums, clear.CURVE_POINTS):
        kept = (point[0] - last >= CURVE_ROWS) & (total - point[0] >= CURVE_ROWS)
        points.append(where(kept, point, 0))
        last = where(kept, point[0], last)
    return stack([*points, where(total >= CURVE_ROWS, ends, 0)])


def _coarseness(row_bits: int) -> int:
    """The bits that a placement loses, so that the sum of their squares fits in 64."""
    return max(3 * row_bits - 59, 0) // 2


def _variance(c: SharingCircuit, auc: Secret, sizes: Secret, row_bits: int) -> Secret:
    """`auc` has half of `VARIANCE_FRACTION`. The input `placements` has the squares' sums."""
    squares = c.enter("placements", 64, (2,)) << VARIANCE_FRACTION - 2 + 2 * _coarseness(row_bits)
    means = (squares // (sizes * sizes[::-1] * sizes[::-1])).wrap(UInt(VARIANCE_FRACTION + 1))
    return ((means - auc * auc) // (sizes - (sizes > 1))).sum()
