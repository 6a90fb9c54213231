"""The garbler holds each wire's zero label. The label of 1 differs from it by Δ (free XOR)."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gcmpc.circuit.compile.graph import InputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.words import Words
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness
from gcmpc.yao.side import PUBLIC_SEED_BYTES, Bytes, Labels, LabelSource, Side, packed_bits


def new_delta(random: Randomness) -> Labels:
    """Its lowest bit is 1, so that a wire's two labels have different colours."""
    delta: Labels = random.array((2,)) | np.array([1, 0], np.uint64)
    return delta


def new_public_seeds(random: Randomness) -> bytes:
    return random.take(PUBLIC_SEED_BYTES)


class Garbler(Side):
    def __init__(
        self,
        scheme: str,
        public_seeds: bytes,
        calls: Iterator[int],
        b_labels: LabelSource,
        *,
        send_tables: Callable[[Bytes], object],
        inputs: Mapping[str, Words],
        delta: Labels,
        random: Randomness,
    ) -> None:
        super().__init__(scheme, public_seeds, calls, b_labels)
        self._send_tables = send_tables
        self._inputs = inputs
        self._delta = delta
        self._dice_seed = random.take(STREAM_SEED_BYTES)

    def input(self, node: InputNode, lanes: Selection) -> Labels:
        labels = super().input(node, lanes)
        if node.owner == "b":
            return labels
        return self._zero_labels(labels, self._inputs[node.name][lanes.index()])

    def constant(self, words: Words, width: int) -> Labels:
        return self._zero_labels(super().constant(words, width), words)

    def _zero_labels(self, active: Labels, words: Words) -> Labels:
        """From the labels that the evaluator holds for these values."""
        bits = packed_bits(words, len(active))
        self.kernel.add_delta(active.transpose(1, 0, 2), bits, self._delta)
        return active

    def _run_gates(self, job: tuple[Any, ...], tables: Bytes, out: Labels) -> None:
        self.kernel.garble(*job, self._delta, self._dice_seed, tables, out)
        if len(tables):
            self._send_tables(tables)
