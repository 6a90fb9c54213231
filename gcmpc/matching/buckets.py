"""A party's identifiers, hashed into buckets of one public size, and the work on each bucket."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Annotated, Any, Protocol, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, PeerError, bad_identifiers, check_limit, past_limit, printable
from gcmpc.kernel.randomness import SEED_BYTES
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.matching import sizes
from gcmpc.matching.blocks import sort_order
from gcmpc.matching.sizes import Bucketing
from gcmpc.mpc import Runtime
from gcmpc.mpc.link import Report
from gcmpc.net.speed import LinkSpeed
from gcmpc.progress import Progress
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Load, Loader, Result, Runner, Spread
from gcmpc.session.estimate import Estimate, announce
from gcmpc.table.limits import MAX_ROWS

TASK = "Matching rows"
#: Identifiers in one call of the function that `spread` maps.
CHUNK_ROWS = 1 << 16
_HASHING_SHARE = 0.3  # of the progress


class Workplace(Protocol):
    """Where a party works, as `vertical.site.Site` is."""

    def runner(self, session: Session, rows: int, load: Loader) -> Runner: ...


class Offer(msgspec.Struct):
    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)]
    salt: Annotated[bytes, msgspec.Meta(min_length=SEED_BYTES, max_length=SEED_BYTES)]
    has_site: bool
    #: The most rows that this party matches its own against.
    accepts: int


@dataclass(frozen=True)
class Items:
    """Some buckets, as (buckets, capacity, words). Going through them reports the progress."""

    buckets: NDArray[np.uint64]
    report: Report

    def __iter__(self) -> Iterator[NDArray[np.uint64]]:
        for count, items in enumerate(self.buckets, 1):
            yield items
            self.report(count / len(self.buckets))


#: One party's side of a protocol: a result for each bucket in turn.
Steps: TypeAlias = Callable[[Runtime, Bucketing, Items], Iterator[Result]]


class Buckets:
    """All parties make theirs at once. An item is a salted hash of an identifier.

    `values`, (identifiers, words), follow the hash's two words in each item. Padding has random
    hashes, which match nothing. With `rows`, the peer is told that number and not the true one.

    Between real parties, each peer may have `limit` rows besides the `dummies` that both have
    added, and they are charged to the ledger. Noisy totals need no limit.
    """

    def __init__(
        self,
        session: Session,
        identifiers: Sequence[str],
        limit: int | None,
        cost: Callable[[Bucketing, LinkSpeed], Estimate],
        site: Workplace | None,
        spread: Spread = map,
        progress: Progress | None = None,
        *,
        values: NDArray[np.uint64] | None = None,
        dummies: int = 0,
        rows: int | None = None,
    ) -> None:
        problem = f"there are {len(identifiers):,} identifiers"
        check_limit(len(identifiers), MAX_ROWS, problem, "Match a part of them at a time.")
        self._session, self._progress = session, progress or session.progress
        accepts = MAX_ROWS if limit is None or session.is_local else limit
        own = Offer(rows or len(identifiers), session.random.seed(), site is not None, accepts)
        offers = session.gather(own)
        _check_sizes(session, offers, dummies)
        for role, account in session.accounts.items() if limit is not None else ():
            account.charge(matched=max(offers[role].rows - dummies, 0))
        self.sizes = Bucketing({role: offer.rows for role, offer in offers.items()})
        announce(session, partial(cost, self.sizes))
        is_spread = all(offer.has_site for offer in offers.values()) and self.sizes.buckets > 1
        self._site = site if is_spread else None
        salt = b"".join(sorted(offer.salt for offer in offers.values()))
        #: `rows` is (buckets, capacity): each item's row, or -1 for padding. The items of the
        #: identifiers come in the order of their hashes.
        self._items, self.rows = self._fill(self._hash(identifiers, salt, spread), values)

    def run(self, steps: Steps[Result]) -> list[Result]:
        """Each bucket's result, worked out in this process or by workers. `steps` is pickled."""

        def load(span: range) -> Load:
            first, stop = (-(-row // sizes.BUCKET_ROWS) for row in (span.start, span.stop))
            return partial(np.asarray, self._items[first:stop])

        def report(done: float) -> None:
            self._progress(TASK, 1 - (1 - _HASHING_SHARE) * (1 - done))

        session, rows = self._session, self.sizes.rows[self.sizes.larger]
        runner: Runner = Batch(session.runtime, self._items)
        if self._site:  # its shards are runs of rows, so bucket i counts as row i * BUCKET_ROWS
            runner = self._site.runner(session, rows, load)
        batches = runner.run(partial(_work, steps, self.sizes), report)
        return [result for batch in batches for result in batch]

    def by_row(self, results: Sequence[Any]) -> NDArray[Any]:
        """From each bucket's array with a line for each item, those of the identifiers in order."""
        lines, rows = np.concatenate(results), self.rows.ravel()
        places = np.empty(np.count_nonzero(rows >= 0), np.intp)
        places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return lines.take(places, axis=0)

    def bins(self, bins: Sequence[Any]) -> NDArray[np.intp]:
        """Each identifier's cuckoo bin, among those of all buckets."""
        each = self.sizes.bins(self._session.role)
        return self.by_row([own + at * each for at, own in enumerate(bins)])

    def _hash(self, identifiers: Sequence[str], salt: bytes, spread: Spread) -> Blocks:
        starts = range(0, len(identifiers), CHUNK_ROWS)
        parts = [identifiers[start : start + CHUNK_ROWS] for start in starts]
        hashes = np.empty((len(identifiers), 2), np.uint64)
        for start, part in zip(starts, spread(partial(digests, salt), parts), strict=True):
            self._session.check()
            hashes[start : start + CHUNK_ROWS] = part
            self._progress(TASK, _HASHING_SHARE * start / len(identifiers))
        return hashes

    def _fill(self, hashes: Blocks, values: Blocks | None) -> tuple[Blocks, NDArray[np.int32]]:
        buckets, capacity = self.sizes.buckets, self.sizes.capacities[self._session.role]
        order = sort_order(hashes).astype(np.int32)
        edges = [-(-bucket * 2**64 // buckets) for bucket in range(1, buckets)]
        cuts = np.searchsorted(hashes[:, 0][order], np.array(edges, np.uint64))
        values = hashes[:, :0] if values is None else values
        items = np.zeros((buckets, capacity, 2 + values.shape[1]), np.uint64)
        places = np.full((buckets, capacity), -1, np.int32)
        for bucket, own_places, rows in zip(items, places, np.split(order, cuts), strict=True):
            own = hashes.take(rows, axis=0)
            if ((own[1:, 0] == own[:-1, 0]) & (own[1:, 1] == own[:-1, 1])).any():
                raise bad_identifiers("an identifier repeats", "Keep one row for each.")
            if (count := len(rows)) > capacity:
                raise sizes.bad_luck()
            own_places[:count], bucket[:count, :2], bucket[:count, 2:] = rows, own, values[rows]
            bucket[count:, :2] = self._session.random.array((capacity - count, 2))
        return items, places


def _check_sizes(session: Session, offers: dict[str, Offer], dummies: int) -> None:
    """Every party checks every pair, its own limit first, so that none is charged in vain."""
    names = {role: printable(name) for name, role in session.roles.items()}
    why = "The limit keeps a party from listing the other's customers by trying every candidate."
    for limiter, party in permutations([session.role, *session.peers], 2):
        rows, accepts = offers[party].rows - dummies, offers[limiter].accepts
        name = names[party]
        if rows > accepts and limiter == session.role:
            raise past_limit(
                f"{name} would match {rows:,} identifiers against yours, and the limit is "
                f"{accepts:,}",
                f"{why} If {name} really has so many, give ⟦max_peer_rows {rows}⟧.",
            )
        if rows > accepts:
            who = "you have" if party == session.role else f"{name} has"
            raise PeerError(
                f"{who} {rows:,} identifiers, and {names[limiter]} accepts {accepts:,}",
                f"{why} Only {names[limiter]} can lift it, with ⟦max_peer_rows {rows}⟧.",
                kind=Failure.LIMIT,
            )


def digests(salt: bytes, identifiers: Sequence[str]) -> Blocks:
    blake = hashlib.blake2s
    whole = [blake(salt + text.encode("utf-8", "surrogatepass")).digest() for text in identifiers]
    return np.frombuffer(b"".join(whole), np.uint64).reshape(-1, 4)[:, :2].copy()


def _work(steps: Steps[Any], plan: Bucketing, batch: Batch, report: Report) -> list[Any]:
    buckets = Items(batch.values, report)
    return list(steps(batch.runtime, plan, buckets)) if len(batch.values) else []
