"""Data drift: whether a column at prediction is still the column of the training.

A batch may be small, or any part of the population, so a different distribution alone stops
nothing. What stops a job is a column that has emptied, has other names for its values, or has
another unit.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, quoted
from gcmpc.progress import notices
from gcmpc.table.values.columns import Column, Numbers, Text

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
#: How many rows each cell stands for, where that is not one.
Repeats: TypeAlias = NDArray[np.intp] | None

#: A magnitude is a number's size in tenths of a power of ten, so 3 more is twice as large.
_LARGEST_MAGNITUDE, _TWICE, _FAR, _HUNDREDFOLD = 400, 3, 5, 19
#: Fewer rows never stop a job, since they may be anything by chance.
_FEWEST_ROWS = 10
#: For a stop and for a notice: the part of a column's usual cells that may turn unusual, and
#: how seldom chance may give more. So a stop takes ten rows too.
_STOP, _NOTICE = (0.5, 0.001), (0.1, 0.15)


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A column's rows, counted. It stays in its owner's model share."""

    #: 0 in a model of gcmpc 0.2.0, which kept only the `values`.
    rows: Count = 0
    missing: Count = 0
    #: The bins: a text column's values, or the upper ends of a numeric column's ranges.
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    #: The rows in each bin, and last those in none. Missing values are not among them.
    counts: tuple[Count, ...] = (0,)
    #: Of numbers, but not of dates, which move on as time passes.
    magnitudes: dict[Annotated[int, msgspec.Meta(ge=-400, le=400)], Count] = {}
    zeros: Count = 0
    negatives: Count = 0
    fractions: Count = 0
    #: The rows that would fall into another bin as 32-bit floats.
    blurred: Count = 0

    def __post_init__(self) -> None:
        if self.rows and len(self.counts) != len(self.values) + len(self.edges) + 1:
            raise ValueError("a column's counts do not fit its bins")

    @classmethod
    def of(
        cls,
        column: Column,
        bins: Sequence[float] | Sequence[str] = (),
        repeats: Repeats = None,
        rising: NDArray[np.float64] | None = None,
    ) -> "Profile":
        """`bins` are rising thresholds, or the texts that the model knows.

        A caller that has sorted the column's numbers already gives them as `rising`.
        """
        if isinstance(column, Numbers):
            rising = np.sort(column.values) if rising is None else rising
            return _of_numbers(column, np.array(bins, np.float64), repeats, rising)
        known = tuple(map(str, bins))
        places = _places(column, known)[column.codes]
        *counts, missing = map(int, np.bincount(places, repeats, len(known) + 2))
        return cls(sum(counts) + missing, missing, known, counts=tuple(counts))

    def __add__(self, other: "Profile") -> "Profile":
        """Of two parts of one column, with the same bins."""
        totals = ("rows", "missing", "zeros", "negatives", "fractions", "blurred")
        return msgspec.structs.replace(
            self,
            counts=tuple(map(sum, zip(self.counts, other.counts, strict=True))),
            magnitudes=dict(Counter(self.magnitudes) + Counter(other.magnitudes)),
            **{name: getattr(self, name) + getattr(other, name) for name in totals},
        )


def check_drift(
    trained: Profile, column: Column, allow_drift: bool = False, repeats: Repeats = None
) -> None:
    """Stop if the column is unlike the training's. With `allow_drift` that is only a notice."""
    seen, example = Profile.of(column, trained.values, repeats), ""
    if isinstance(column, Text) and seen.counts[-1]:
        new = np.argmax(_places(column, trained.values) == len(trained.values))
        example = f", such as {quoted(column.spellings[new])}"
    compare_profiles(column.name, trained, seen, allow_drift, example)


def compare_profiles(
    name: str, trained: Profile, seen: Profile, allow_drift: bool, example: str = ""
) -> None:
    """As `check_drift`, for a column that was counted in parts."""
    if not trained.rows:
        return
    about = f"column {quoted(name)} is not as in training"
    problem = _unusual_cells(trained, seen, _STOP, example) or _other_unit(trained, seen)
    if problem and not allow_drift:
        raise InputError(
            f"the {about}: {problem}",
            "The predictions would be wrong. Correct the column, or train again. If the change "
            "is real, give ⟦allow_drift⟧. No peer needs to.",
            kind=Failure.DRIFT,
        )
    if problem := problem or _unusual_cells(trained, seen, _NOTICE, example):
        notices.warning(f"The {about}: {problem}.")


def _unusual_cells(
    trained: Profile, seen: Profile, level: tuple[float, float], example: str
) -> str | None:
    def exceeds(found: int, among: int, usual: float, tolerance: float = level[0]) -> bool:
        return _chance(found, among, usual + (1 - usual) * tolerance) < level[1]

    present, usual = seen.rows - seen.missing, trained.missing / trained.rows
    if exceeds(seen.missing, seen.rows, usual):
        return f"it is empty in {seen.missing:,} of {seen.rows:,} rows, against {usual:.0%} then"
    if trained.magnitudes and exceeds(far := _far_numbers(trained, seen), present, 0):
        return f"{far:,} of its {present:,} numbers are far from all that it had then"
    if not trained.values:
        return None
    # Values that came once tell how often a new one is to be expected (Good, 1953).
    total, new = sum(trained.counts), seen.counts[-1]
    usual = (trained.counts[-1] + trained.counts[:-1].count(1)) / max(total, 1)
    pairs = zip(trained.counts[:-1], seen.counts, strict=False)
    gone = sum(then for then, now in pairs if not now and then * present >= 5 * total)
    # A new value that takes the place of a vanished one is that one under another name.
    replaced = gone and new >= max(_FEWEST_ROWS, present * gone / total / 2)
    renamed = replaced and exceeds(new, present, usual, 0.01)
    if usual < 0.5 and (renamed or exceeds(new, present, usual)):
        return f"{new:,} of its {present:,} values are new{example}"
    return None


def _chance(found: int, among: int, share: float) -> float:
    """Chernoff's bound on so many or more, where each row is one with the probability `share`."""
    if found <= among * share:
        return 1
    parts = (found, share), (among - found, 1 - share)
    return math.exp(sum(count * math.log(among * p / count) for count, p in parts if count))


def _far_numbers(trained: Profile, seen: Profile) -> int:
    near = {size + step for size in trained.magnitudes for step in range(-_FAR, _FAR + 1)}
    far = sum(count for size, count in seen.magnitudes.items() if size not in near)
    return max(far, 0 if trained.negatives else seen.negatives) + seen.zeros * (not trained.zeros)


def _other_unit(trained: Profile, seen: Profile) -> str | None:
    """The sizes fit the training's badly as they are, and well after one multiplication."""
    count = sum(seen.magnitudes.values())
    if count < _FEWEST_ROWS or not trained.magnitudes:
        return None
    sizes = np.arange(-2 * _LARGEST_MAGNITUDE, 2 * _LARGEST_MAGNITUDE + 1)
    then, now = (_cumulative(p.magnitudes, sizes) for p in (trained, seen))
    middle = int(np.searchsorted(now, 0.5) - np.searchsorted(then, 0.5))

    def distance(shift: float) -> float:  # Kolmogorov's
        return float(abs(now - np.interp(sizes - shift, sizes, then)).max())

    shift = min(middle + np.arange(-_TWICE, _TWICE, 0.25), key=distance)
    chance = math.sqrt(1 / count + 1 / sum(trained.magnitudes.values()))
    fits = distance(shift) < 0.08 + chance and distance(0) - distance(shift) > 0.35 + chance
    # So do those of the richest, or the poorest. Units also bring numbers of a new kind.
    new = sum(n for size, n in seen.magnitudes.items() if size not in trained.magnitudes)
    fewer, more = sorted(p.fractions / sum(p.magnitudes.values()) for p in (trained, seen))
    hundredfold = abs(shift) >= _HUNDREDFOLD and distance(0) > 0.95 and count > 25
    is_new = new > max(4, count / 20) or (not fewer and more > 0.5) or hundredfold
    if abs(shift) < _TWICE - 0.5 or not (fits and is_new):
        return None
    factor = float(f"{10 ** (abs(shift) / 10):.1g}")
    way = "larger" if shift > 0 else "smaller"
    return f"its numbers are about {factor:,.10g} times {way}, as if in another unit"


def _cumulative(magnitudes: dict[int, int], sizes: NDArray[np.intp]) -> NDArray[np.float64]:
    counts = np.bincount(np.array([*magnitudes]) - sizes[0], [*magnitudes.values()], len(sizes))
    return np.asarray(counts.cumsum() / counts.sum())


def _places(column: Text, known: Sequence[str]) -> NDArray[np.intp]:
    """For each of the column's values, its place among `known`, then new, and then missing."""
    each = replace(column, codes=np.arange(len(column.values), dtype=np.int32))
    places = each.positions(known, loosely=True) % (len(known) + 1)
    return np.where([not value for value in column.values], len(known) + 1, places)


def _of_numbers(
    column: Numbers, edges: NDArray[np.float64], repeats: Repeats, rising: NDArray[np.float64]
) -> Profile:
    """Among numbers in order, those that a count is of lie together, and are found by search."""
    times = np.broadcast_to(1, len(column.values))
    if repeats is not None:
        times = repeats[np.argsort(column.values)]
    rows, present = int(times.sum()), rising.searchsorted(np.nan)
    values, times = rising[:present], times[:present]
    bins = np.split(times, ends := values.searchsorted(edges, "right"))
    with np.errstate(over="ignore"):
        blurred_ends = values.astype(np.float32).searchsorted(edges.astype(np.float32), "right")
    negative, positive = slice(values.searchsorted(0)), slice(values.searchsorted(0, "right"), None)
    magnitudes = Counter[int]()
    if column.reading.kind == "number":
        magnitudes += _magnitudes(values[positive], times[positive])
        magnitudes += _magnitudes(values[negative][::-1], times[negative][::-1])
    return Profile(
        rows,
        missing=rows - int(times.sum()),
        edges=tuple(edges.tolist()),
        counts=tuple(int(part.sum()) for part in bins),
        magnitudes=dict(sorted(magnitudes.items())),
        zeros=int(times[negative.stop : positive.start].sum()),
        negatives=int(times[negative].sum()),
        fractions=int(times.sum(where=values != np.rint(values))),
        blurred=sum(int(b[:n].sum()) for b, n in zip(bins[1:], blurred_ends - ends, strict=True)),
    )


def _magnitudes(values: NDArray[np.float64], times: NDArray[np.intp]) -> Counter[int]:
    """Of numbers that lie ever further from 0."""

    def magnitude(value: float) -> int:
        return round(min(max(10 * np.log10(abs(value)), -_LARGEST_MAGNITUDE), _LARGEST_MAGNITUDE))

    found, start = Counter[int](), 0
    while start < len(values):
        size = magnitude(values[start])
        stop = bisect(values, size, start, key=magnitude)
        found[size], start = int(times[start:stop].sum()), stop
    return found
