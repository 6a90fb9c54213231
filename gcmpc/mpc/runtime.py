"""`Runtime`: how values get into shares, through circuits, and out again."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, NumberType
from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.arrays import Arithmetic, Boolean, Private, SharedArray, encoded
from gcmpc.mpc.circuits import SharingCircuit
from gcmpc.mpc.histogram import Columns, Histogram
from gcmpc.mpc.link import Link, Report, slices
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Bits, Ring
from gcmpc.net.channel import Channel
from gcmpc.roles import Role, other, receivers

#: About the most values that a job should hold in one array. A round is cheap beside so many.
CHUNK_VALUES = 1 << 22


def chunks(count: int, values_each: int) -> list[slice]:
    """Runs of `count` things, for work that takes so many values for each, to fit in memory."""
    return slices(count, CHUNK_VALUES // max(values_each, 1))


class Runtime:
    """One party's side. A session has one, and so has each worker's batch."""

    def __init__(self, protocol: ShareProtocol) -> None:
        self.protocol = protocol
        #: This party, and all that hold shares. In a session they are the roles.
        self.me, self.parties = protocol.me, protocol.holders
        #: A `link` for each peer. If all take them in this order, none waits in a circle.
        self.links = protocol.links

    @classmethod
    def between_two(cls, channel: Channel, role: Role) -> "Runtime":
        return cls(Pairwise(role, {other(role): channel}, Randomness()))

    @property
    def link(self) -> Link:
        """The channel and the OTs of two parties, for a protocol that is not made of shares."""
        return self.protocol.link

    def blocks(self, rows: int) -> list[slice]:
        """Runs of rows that are small enough for the cache, unless the link makes rounds dear."""
        return slices(rows, max(CHUNK_VALUES // 32, int(16 * self.protocol.round_ots())))

    def private(self, values: Any, owner: Any, kind: NumberType | None = None) -> Private:
        """The owner's bits, or its numbers rounded to `kind`. Of the others' only the shape counts.

        For bits, `owner` may be a list that names a party for each index of axis 0.
        """
        array = np.asarray(values) if kind else np.asarray(values, np.bool_)
        owner = owner if isinstance(owner, str) else np.asarray(owner)
        has = np.reshape(self.protocol.has(owner), (-1, *[1] * (array.ndim - 1))[: array.ndim])
        if not kind:
            return Private(self.protocol, array & has, owner)
        words = encoded(np.where(has, array, np.zeros((), array.dtype)), kind.fraction)
        if words.size and not kind.low <= int(words.min()) <= int(words.max()) <= kind.high:
            raise InputError(f"the array has a number that does not fit in {kind}")
        return Private(self.protocol, words, owner, kind)

    def arithmetic(self, share: Any, bits: int, fraction: int = 0) -> Arithmetic:
        """The sum of what the parties give: stored shares, or one party's integers and zeros."""
        return Arithmetic(self.protocol, share, bits, fraction)

    def boolean(self, share: Any) -> Boolean:
        """The XOR of what the parties give."""
        return Boolean(self.protocol, np.asarray(share, np.bool_))

    def constant(self, values: Any, bits: int, fraction: int = 0) -> Arithmetic:
        """Numbers that all parties know."""
        share = self.protocol.constant(Ring(bits).of(encoded(values, fraction)))
        return self.arithmetic(share, bits, fraction)

    def masked(self, values: Arithmetic, own_mask: Bits) -> Arithmetic:
        """The values where every party's private mask is 1, and elsewhere 0."""
        for party in self.parties:
            values = self.private(own_mask, party) * values
        return values

    def histogram(self, columns: Columns, bits: int) -> Histogram:
        """For `Arithmetic.sum_by`. It serves any number of vectors over the same rows."""
        return self.protocol.histogram(Ring(bits), columns)

    def row_product(self, columns: Columns, bits: int) -> Callable[[Arithmetic], Arithmetic]:
        """The transpose of a histogram, which serves any number of vectors over the same rows.

        From (vectors, all parties' bins), it adds up the values of each row's bins, as (vectors,
        rows).
        """
        product = self.protocol.row_product(Ring(bits), columns)
        return lambda values: values.narrow(bits).map(product)

    def run(
        self, circuit: Circuit, inputs: Mapping[str, Any], report: Report = lambda done: None
    ) -> dict[str, NDArray[Any]]:
        """The outputs that name this party, and its shares of all that leaves the circuit."""
        bare = {n: x.share if isinstance(x, SharedArray) else x for n, x in inputs.items()}
        outputs = self.protocol.run(circuit, bare, report)
        if isinstance(circuit, SharingCircuit):
            outputs |= {name: outputs[name].astype(np.uint64) for name in circuit._leaving}
        return outputs

    def reveal(
        self, array: Arithmetic | Boolean, to: str | Collection[str], *, signed: bool = False
    ) -> NDArray[Any] | None:
        """Open an array to a party, to a list of them, or to "both" or all. The others get None.

        Integers are unsigned unless `signed`. With fraction bits they come as signed floats.
        """
        numbers = array.to_arithmetic(1) if isinstance(array, Boolean) else array
        values = self.protocol.reveal(numbers.ring, numbers.share, receivers(to, self.parties))
        if values is None or isinstance(array, Boolean):
            return None if values is None else np.asarray(values != 0)
        if signed or array.fraction:
            values = values.astype(np.int64) << 64 - array.bits >> 64 - array.bits
        return np.asarray(values / 2.0**array.fraction if array.fraction else values)
