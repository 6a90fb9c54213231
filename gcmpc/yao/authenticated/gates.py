"""Gates on authenticated shares: a garbles, b evaluates, and each batch ends with a check."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.kernel import backend
from gcmpc.ot.checked import Blocks, CheckedOts
from gcmpc.ot.checks import DIGEST_BYTES, require_equal
from gcmpc.yao.authenticated.openings import digest_of, opening, receive_opening
from gcmpc.yao.authenticated.triples import CALL_GATES, Triples, batch_sizes, make_batch
from gcmpc.yao.side import OnGates

TABLE_BYTES = 33
#: The shares in the slots of one kernel call, so that they fit the cache.
CALL_SHARES = 1 << 14


class Gates:
    """The `total` AND gates of one run. Once the last has run, all have been checked."""

    def __init__(self, ots: CheckedOts, total: int, on_gates: OnGates) -> None:
        self._ots = ots
        self._on_gates = on_gates
        self._sizes = batch_sizes(total)
        self._operands = np.empty((max(self._sizes, default=0), 2), np.uint64)
        self._proofs = np.empty((len(self._operands), 3), np.uint64)
        none = np.empty((3, 0, 2), np.uint64)
        self._batch, self._used = Triples(none, none, none[0]), 0

    @property
    def are_checked(self) -> bool:
        return not self._sizes and self._used == len(self._batch.masks)

    def most_lanes(self, block: Block) -> int:
        """How many lanes `run` takes next. A block that passes a batch's end runs on one."""
        most = CALL_SHARES // block.slots
        return max(1, min(most, self._room() // block.and_gates) if block.and_gates else most)

    def run(self, block: Block, slots: Blocks) -> None:
        gates, ands = _gate_list(block)
        start = done = 0
        while start < len(gates):
            count = min(len(ands) - done, self._room() // slots.shape[1]) if len(ands) else 0
            done += count
            stop = ands[done] if done < len(ands) else len(gates)
            self._call(gates[start:stop], slots, count * slots.shape[1])
            start = stop

    def _room(self) -> int:
        if self._used == len(self._batch.masks):
            self._batch, self._used = make_batch(self._ots, self._sizes.pop(0)), 0
        return min(CALL_GATES, len(self._batch.masks) - self._used)

    def _call(self, gates: NDArray[np.uint32], slots: Blocks, ands: int) -> None:
        ots, batch, at = self._ots, self._batch, slice(self._used, self._used + ands)
        tables = np.empty(ands * TABLE_BYTES, np.uint8)
        job = (
            *(ots.nonces.key(), ots.nonces.counters(ands), ots.delta),
            *(gates, slots, slots.shape[1]),
            *(batch.macs, batch.keys, at.start, batch.masks[at]),
            *(tables, self._operands[at], self._proofs[at]),
        )
        if ots.role == "a":
            backend().garble_shares(*job)
            if ands:
                ots.channel.send_array(tables)
        else:
            if ands:
                ots.channel.receive_into(tables)
            backend().evaluate_shares(*job)
        self._used += ands
        self._on_gates(ands)
        if ands and self._used == len(batch.masks):
            self._check()

    def _check(self) -> None:
        """b shows which row of each gate it took, and a proves that this row was right.

        a proves nothing before b's claim has passed: the proof of another row would show a mask.
        """
        ots, operands, proofs = self._ots, self._operands[: self._used], self._proofs[: self._used]
        if ots.role == "a":
            rows = receive_opening(ots, operands, "the garbled rows that it took")
            backend().select_rows(self._batch.macs, rows, proofs)
            ots.channel.send_array(np.frombuffer(digest_of(proofs), np.uint8))
        else:
            ots.channel.send_array(opening(operands))
            expected = digest_of(proofs)
            proof = ots.channel.receive_array((DIGEST_BYTES,), np.uint8).tobytes()
            require_equal(expected, proof, "its garbled rows are wrong")


@lru_cache(maxsize=64)
def _gate_list(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """The gates as the kernel takes them, and the places of the AND gates among them."""
    runs = block.layers.reshape(-1)
    places = np.arange(len(runs), dtype=np.uint32)
    layers = np.repeat(places * (places & 1), runs)
    return np.column_stack([block.gates, layers]), np.flatnonzero(layers)
