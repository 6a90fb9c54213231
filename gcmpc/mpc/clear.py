"""The protocol with no privacy: one process has every party's values, and its shares are whole.

It is the reference for the others, and lets a new protocol be tried without a peer.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.builder import mask_name
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.circuits import as_wired, fresh_masks
from gcmpc.mpc.histogram import Columns, Histogram
from gcmpc.mpc.link import Report
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Ring, Values


class Clear(ShareProtocol):
    def __init__(self) -> None:
        super().__init__("a", ["a"], {}, Randomness())

    def has(self, owner: Any) -> Any:
        return np.full(np.shape(owner), True)

    def bit_product(
        self, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
    ) -> Values:
        return np.asarray(values * bits)

    def product(
        self, product: np.ufunc, ring: Ring, x: Values, y: Values, digits: Digits | None = None
    ) -> Values:
        return ring.of(product(x, y))

    def divide(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        return result.of((share & ring.mask) // divisor)

    def reveal(self, ring: Ring, share: Values, to: Collection[str]) -> Values:
        return np.asarray(share & ring.mask)

    def run(self, circuit: Circuit, inputs: Mapping[str, Any], report: Report) -> dict[str, Values]:
        wired = as_wired(circuit, "a", inputs)
        for role in circuit.parties[1:]:
            wired |= {f"{role}.{name}": wired[f"a.{name}"] * 0 for name in circuit._entering}
        for role in circuit.parties:
            wired |= {mask_name(n, role): x * 0 for n, x in fresh_masks(circuit, role).items()}
        return circuit.evaluate(wired)

    def histogram(self, ring: Ring, columns: Columns) -> Histogram:
        return _Histogram(columns)

    def row_product(self, ring: Ring, columns: Columns) -> Callable[[Values], Values]:
        matrix = ring.of(_Histogram(columns).is_in)
        return lambda values: values @ matrix


class _Histogram:
    """`own` has the columns of all parties."""

    def __init__(self, columns: Columns) -> None:
        counts = [count for party in sorted(columns.bins) for count in columns.bins[party]]
        pairs = zip(columns.own, counts, strict=True)
        self.is_in = np.concatenate([bins == np.arange(count)[:, None] for bins, count in pairs])

    def prepare(self, count: int, report: Report) -> None:
        """There is nothing to prepare."""

    def sums(self, values: Values) -> Values:
        return np.asarray(values @ self.is_in.T)
