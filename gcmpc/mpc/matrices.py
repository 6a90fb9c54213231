"""Each of two parties' fixed private matrices times shared vectors, exactly, by `gcmpc.lattice`."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest

import numpy as np

from gcmpc.lattice import polynomials
from gcmpc.lattice.layout import Layout
from gcmpc.lattice.polynomials import LIMB_BITS, Factors, Small, Wide, add_at, bits_from, carry
from gcmpc.lattice.product import Encrypter, Entries, MatrixOwner, add_plain
from gcmpc.mpc.link import Job, Link, Report, slices
from gcmpc.mpc.products import private_or
from gcmpc.mpc.ring import Bits, Ring, Values

#: About the number of coefficients that are worked on at once, which so stay in the cache.
PIECE_COEFFICIENTS = 1 << 16
#: The ciphertexts that go together, or more while they have no more than so many coefficients.
PASS_VECTORS, PASS_COEFFICIENTS = 16, 1 << 23
#: The results that are made exact together, in one round trip.
EXACT_VALUES = 1 << 22
#: The most that a party holds for the hints of one pair of matrices.
MAX_HINT_BYTES = 256e6


class MatrixPair:
    """`shapes` has each party's outputs and inputs. The hints go with the first ciphertexts."""

    def __init__(
        self,
        link: Link,
        layout: Layout,
        shapes: Mapping[str, tuple[int, int]],
        entries: Entries,
        peak: int,
    ) -> None:
        self._link, self.layout = link, layout
        shapes = {party: shape if all(shape) else (0, 0) for party, shape in shapes.items()}
        self._own, self._peers = shapes[link.me], shapes[link.peer]
        seeds = {party: link.ot.nonces.key() for party in sorted(shapes)}
        self.owner = MatrixOwner(layout, seeds[link.me], self._own, entries, peak)
        self.helper = Encrypter(layout, seeds[link.peer], self._peers[0])

        def keep(groups: slice, part: Wide) -> None:
            self.helper.hint[:, groups] = part

        own, peers = (self.pieces(layout.groups(shape[0])) for shape in (self._own, self._peers))
        hint = partial(self.owner.hint, random=link.random)
        self._unsent = self._transfers(own, hint, peers, keep, (), layout.hint_cut)

    def exchange(self, report: Report = lambda done: None) -> None:
        """Send and receive all that is due, which at first is the hints."""
        transfers, self._unsent = self._unsent, []

        def job(at: int) -> Job:
            report(at / len(transfers))
            return transfers[at][1]

        job_bytes = max((size for size, _ in transfers), default=0)
        self._link.pipeline(job, range(len(transfers)), job_bytes)

    def pieces(self, count: int, vectors: int = 1) -> list[slice]:
        """Runs of so many polynomials."""
        return slices(count, max(PIECE_COEFFICIENTS // (vectors * self.layout.degree), 8))

    def encrypt(
        self, for_peer: Values, for_own: Values, take: Callable[[slice, Wide], None]
    ) -> Small:
        """From shares of (vectors, inputs) for each matrix. Returns this party's fresh secrets.

        `take` gets runs of blocks of the whole vectors' ciphertexts, for this party's matrix.
        """
        layout, random = self.layout, self._link.random
        count = layout.ciphertexts(len(for_own))
        secrets = polynomials.ternary(random, count, layout.degree)
        encrypted = partial(self.helper.encrypt, secrets, for_peer, random=random)

        def complete(blocks: slice, ciphertexts: Wide) -> None:
            add_plain(layout, ciphertexts, for_own, blocks)
            take(blocks, ciphertexts)

        sent, received = (
            self.pieces(layout.blocks(inputs), count) if inputs else []
            for _, inputs in (self._peers, self._own)
        )
        self._unsent += self._transfers(sent, encrypted, received, complete, (count,), layout.cut)
        self.exchange()
        return secrets

    def total(self, for_peer: Values, for_own: Values) -> Values:
        """Shares of (vectors, outputs): the sum of both products, from the inputs of `encrypt`."""
        layout, (outputs, inputs) = self.layout, map(max, self._own, self._peers)
        results = np.empty((len(for_own), outputs), Ring(layout.bits).dtype)
        each = layout.blocks(inputs) * layout.degree * layout.limbs
        together = max(self._link.at_a_time(PASS_COEFFICIENTS) // each, PASS_VECTORS)
        for part in slices(len(results), together * layout.depth):
            self._fill(for_peer[part], for_own[part], results[part])
        return results

    def _fill(self, for_peer: Values, for_own: Values, results: Values) -> None:
        layout, received = self.layout, []
        secrets = self.encrypt(
            for_peer, for_own, lambda _, blocks: received.append(carry(blocks).astype(np.int32))
        )
        ciphertexts = received and Factors(np.concatenate(received, axis=2), self.owner.peak)

        def share_of(groups: slice) -> tuple[Values, Bits]:
            shares = [self.helper.share(secrets, groups)] if self._peers[0] else []
            if ciphertexts:
                shares.append(self.owner.share(ciphertexts, groups))
            left = results.shape[1] - groups.start * layout.height
            return self.split(np.sum(shares, axis=0)[:, : len(results), :left])

        pieces = self.pieces(layout.groups(results.shape[1]), len(secrets))
        for some in slices(len(pieces), EXACT_VALUES * len(pieces) // max(results.size, 1)):
            units, tops = map(np.hstack, zip(*map(share_of, pieces[some]), strict=True))
            first = pieces[some][0].start * layout.height
            results[:, first : first + units.shape[1]] = self.exact(units, tops)

    def split(self, noisy: Wide) -> tuple[Values, Bits]:
        """A noisy share's whole units, and the top bit of its remainder."""
        unit = self.layout.unit
        add_at(noisy, int(self._link.is_first), unit - 2)
        carry(noisy)
        tops = bits_from(noisy, unit - 1) & 1 != 0
        return Ring(self.layout.bits).of(bits_from(noisy, unit)), tops

    def exact(self, units: Values, tops: Bits) -> Values:
        """Shares of the results, from `split`. The noise is never opened.

        The noise plus a quarter is between 0 and half a unit. So the two remainders carry just if
        either has its top bit, and one OT gives shares of that.
        """
        return units + private_or(self._link, Ring(self.layout.bits), tops)

    def _transfers(
        self,
        sent: list[slice],
        make: Callable[[slice], Wide],
        received: list[slice],
        take: Callable[[slice, Wide], None],
        shape: tuple[int, ...],
        cut: int,
    ) -> list[tuple[int, Job]]:
        """Jobs that swap runs of polynomials less their `cut` lowest bits, with their bytes."""
        link, limbs, degree = self._link, self.layout.limbs, self.layout.degree
        dropped = {at: max(cut - at * LIMB_BITS, 0) for at in range(cut // LIMB_BITS, limbs)}

        def job(own: slice | None, theirs: slice | None) -> Job:
            if own:
                wide = make(own)
                for at, low in dropped.items():
                    link.send(Ring(LIMB_BITS - low), wide[at] >> low)
                del wide
            yield
            if theirs:
                wide = np.zeros((limbs, *shape, theirs.stop - theirs.start, degree), np.int64)
                for at, low in dropped.items():
                    wide[at] = link.receive(Ring(LIMB_BITS - low), wide.shape[1:])
                    wide[at] <<= low
                take(theirs, wide)

        most = max((part.stop for part in (*sent[:1], *received[:1])), default=0)
        size = int(np.prod(shape)) * most * degree * (limbs * LIMB_BITS - cut) // 8
        return [(size, job(*pair)) for pair in zip_longest(sent, received)]
