"""Garbling and evaluating a block of gates on many lanes.

Each call has AES keys of its own, made from the public `seed` and the number `call`, which is
also the upper part of its tweaks. The tables list the AND gates tile by tile: while eight lanes are
left, each gate on those eight, and then each gate on one lane.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.reference.aes import Blocks, Bytes, Numbers, Places, expand_blocks, permutation

#: A search for Δ tests each guess against all the hashes under one key, so these are few.
KEY_GATES = 1 << 15
_GROUP = 8
_CONTROL_BITS = 5
_ONE = np.uint64(1)


def expand_labels(seed: bytes, first: int, out: Blocks) -> None:
    """Fill `out` with the encryptions under `seed` of the counters from `first` on.

    A public seed is a key of 16 bytes. A secret one has 16 more, which are added to each counter's
    two words, so that one guess of a key cannot be tested against many streams at once.
    """
    out[...] = expand_blocks(seed, first, 0, out.size // 2).reshape(out.shape)


def add_delta(labels: Blocks, bits: Bytes, delta: Blocks) -> None:
    """XOR `delta` into each label whose bit is set. The bits are packed, the lowest first."""
    chosen = np.unpackbits(bits, count=labels.size // 2, bitorder="little")
    labels ^= chosen.reshape(*labels.shape[:-1], 1) * delta


def colours(wires: Blocks, out: Bytes) -> None:
    """Pack the lowest bits of labels (rows, lanes, 2), of any strides, into (lanes, bytes)."""
    out[...] = np.packbits((wires[..., 0].T & 1).astype(np.uint8), axis=1, bitorder="little")


def _run(
    is_garbler: bool,
    three_halves: bool,
    block: tuple[int, Numbers, Numbers, Numbers, Numbers],
    sources: tuple[tuple[Blocks, Places | int], ...],
    wiring: Numbers,
    lanes: int,
    seed: bytes,
    call: int,
    delta: Blocks,
    dice_seed: bytes,
    tables: Bytes,
    out: Blocks,
) -> None:
    """From the labels of the sources, write those of the stores, (stores, lanes, 2).

    The garbler has zero labels and writes the `tables`. Its `delta` and `dice_seed` are secret, and
    the evaluator gives zeros for them. `block` has the fields of a `circuit.compile.block.Block`.
    A source is labels (rows, lanes, 2) of any strides, with its lanes to use or the first of them.
    `wiring` has the source and the row of each load.
    """
    slot_count, loads, gates, layers, stores = block
    slots = np.zeros((slot_count, lanes, 2), np.uint64)
    slots[1] = delta
    for index, (wires, chosen) in enumerate(sources):
        own = wiring[:, 0] == index
        columns = np.arange(chosen, chosen + lanes) if isinstance(chosen, int) else chosen
        slots[loads[own, 1]] = wires[wiring[own, 1, None], columns]

    rows, places = _numbering(layers[:, 1].astype(np.intp), lanes)
    scheme = (_ThreeHalves if three_halves else _HalfGates)(seed, call, delta, dice_seed, tables)
    and_gates = scheme.garble if is_garbler else scheme.evaluate
    wires_of, listed, done = list(slots), iter(gates.tolist()), 0
    for xors, ands in layers.tolist():
        for left, right, result in islice(listed, xors):
            np.bitwise_xor(wires_of[left], wires_of[right], out=wires_of[result])
        if ands:
            left, right, result = np.array(list(islice(listed, ands))).T
            here = slice(done, done + ands)
            slots[result] = and_gates(slots[left], slots[right], rows[here], places[here])
            done += ands
    out[...] = slots[stores]
    if is_garbler and isinstance(scheme, _ThreeHalves):
        scheme.pack_control()


garble = partial(_run, True)
evaluate = partial(_run, False)


def _numbering(ands: Places, lanes: int) -> tuple[Places, Places]:
    """For each (gate, lane), its row in the tables and its place among the tweaks. They differ
    after the whole tiles, where each layer's places are padded to whole groups.
    """
    total, padding = int(ands.sum()), -ands % _GROUP
    gate, lane = np.arange(total)[:, None], np.arange(lanes)
    tiled = lanes - lanes % _GROUP
    in_tile = (lane // _GROUP * total + gate) * _GROUP + lane % _GROUP
    rows = np.where(lane < tiled, in_tile, lane * total + gate)
    earlier_padding = np.repeat(np.cumsum(padding) - padding, ands)[:, None]
    skipped = (lane - tiled) * padding.sum() + earlier_padding
    return rows, np.where(lane < tiled, rows, rows + skipped)


def _keyed_by_place(seed: bytes, call: int) -> Callable[[Blocks, Places], Blocks]:
    """AES of blocks (..., gates, lanes, 2), each under the key of its place (gates, lanes)."""

    @cache
    def under(number: int) -> Callable[[Blocks], Blocks]:
        return permutation(expand_blocks(seed, 2 * number, call, 1).tobytes())

    def permute(x: Blocks, places: Places) -> Blocks:
        numbers = places // KEY_GATES
        if not numbers.any():
            return under(0)(x)
        out = np.empty_like(x)
        for number in np.unique(numbers).tolist():
            out[..., numbers == number, :] = under(number)(x[..., numbers == number, :])
        return out

    return permute


class _HalfGates:
    """Zahur, Rosulek and Evans (2015): two ciphertexts for an AND gate.

    The hash is π(π(x) ⊕ tweak) ⊕ π(x), which Guo, Katz, Wang and Yu (2020) prove tweakable circular
    correlation robust. A label's lowest bit is its colour.
    """

    def __init__(self, seed: bytes, call: int, delta: Blocks, _: bytes, tables: Bytes) -> None:
        self._permute, self._call, self._delta = _keyed_by_place(seed, call), call, delta
        self._planes = tables.view(np.uint64).reshape(2, len(tables) // 32, 2)

    def garble(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        delta = self._delta
        hash_a, hash_b = self._hash(a, places, 0), self._hash(b, places, 1)
        garbler_half: Blocks = hash_a ^ self._hash(a ^ delta, places, 0) ^ _if_coloured(b, delta)
        difference = hash_b ^ self._hash(b ^ delta, places, 1)
        self._planes[:, rows] = garbler_half, difference ^ a
        return hash_a ^ hash_b ^ _if_coloured(a, garbler_half) ^ _if_coloured(b, difference)

    def evaluate(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        garbler_half, evaluator_half = self._planes[:, rows]
        hashes = self._hash(a, places, 0) ^ self._hash(b, places, 1)
        return hashes ^ _if_coloured(a, garbler_half) ^ _if_coloured(b, evaluator_half ^ a)

    def _hash(self, x: Blocks, places: Places, side: int) -> Blocks:
        tweaks = np.full(x.shape, self._call, np.uint64)
        tweaks[..., 0] = (2 * (places // _GROUP) + side) * _GROUP + places % _GROUP
        once = self._permute(x, places)
        return self._permute(once ^ tweaks, places) ^ once


def _if_coloured(labels: Blocks, x: Blocks) -> Blocks:
    return np.where(labels[..., :1] & np.uint64(1), x, np.uint64(0))


class _ThreeHalves:
    """Rosulek and Roy (2021): three half ciphertexts and five bits for an AND gate.

    The hash is that paper's: AES(Y) ⊕ σ(Y) with Y = X ⊕ U(tweak). U multiplies the tweak by two
    random elements of GF(2^64), and σ multiplies each half by x. Of its result, the left half masks
    a ciphertext, and the lowest bit of the right half masks a control bit.

    The paper's matrices are written over GF(4), where ω(L, R) = (L ⊕ R, L). With colours (i, j),
    the evaluator adds c·(ωA ⊕ B) ⊕ (¬i·B.L, ¬j·A.R). The control value c is the garbler's two dice
    plus (j + iω)·(¬πa·ω + ¬πb), for the zero labels' colours π, so the one it opens is uniform.
    """

    def __init__(self, seed: bytes, call: int, delta: Blocks, dice: bytes, tables: Bytes) -> None:
        count = 8 * len(tables) // (3 * 64 + _CONTROL_BITS)
        self._permute, self._delta = _keyed_by_place(seed, call), delta
        self._dice = expand_blocks(dice, 0, call, count // 16 + 1).view(np.uint8).reshape(-1)
        self._call = call % (1 << 32)
        self._powers: list[Blocks] = list(expand_blocks(seed, 1, call, 1))
        for _ in range(63):
            self._powers.append(_doubled(self._powers[-1]))
        self._planes = tables[: 24 * count].view(np.uint64).reshape(3, count)
        self._packed = tables[24 * count :]
        self._control = np.unpackbits(self._packed, bitorder="little").reshape(-1, _CONTROL_BITS)

    def garble(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        delta, dice = self._delta, self._dice
        colour_a, colour_b = a[..., :1] & _ONE, b[..., :1] & _ONE
        a, b = a ^ (colour_a * delta), b ^ (colour_b * delta)
        inputs = self._hash_inputs(a, b, places)
        hashes = self._hash(inputs, places)
        steps = hashes ^ self._hash(inputs ^ delta, places)

        c00 = _pair(dice[rows] & 1, dice[rows] >> 1 & 1)
        c01 = c00 ^ np.concatenate([colour_a ^ colour_b, colour_a ^ _ONE], axis=-1)
        c10 = c00 ^ np.concatenate([colour_b ^ _ONE, colour_a ^ colour_b], axis=-1)
        row00 = _combination(c00, a, b)
        to10 = row00 ^ _combination(c10, a ^ delta, b) ^ (colour_b * delta)
        to01 = row00 ^ _combination(c01, a, b ^ delta) ^ (colour_a * delta)
        self._planes[:, rows] = steps[..., 0] ^ _ciphertexts(to10, to01)
        opened = (_sums(hashes[..., 1]) ^ c00) & _ONE
        changes = (steps[..., 1] ^ _ciphertexts(c10 ^ c00, c01 ^ c00)) & _ONE
        self._control[rows] = np.concatenate([opened, np.moveaxis(changes, 0, -1)], axis=-1)
        return _sums(hashes[..., 0]) ^ row00 ^ (colour_a * colour_b * delta)

    def pack_control(self) -> None:
        self._control[self._planes.shape[1] :] = 0
        self._packed[:] = np.packbits(self._control, bitorder="little")

    def evaluate(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        control = self._control[rows].astype(np.uint64)
        colours = np.stack([a, b, a ^ b])[..., :1] & _ONE
        table = _pair(self._planes[:, rows], np.moveaxis(control[..., 2:], -1, 0))
        hashes = self._hash(self._hash_inputs(a, b, places), places) ^ (colours * table)
        c = (_sums(hashes[..., 1]) ^ control[..., :2]) & _ONE
        return _sums(hashes[..., 0]) ^ _combination(c, a, b)

    def _hash_inputs(self, a: Blocks, b: Blocks, places: Places) -> Blocks:
        """A, B and A ⊕ B, each plus U of its tweak, which is 2^32·call + 4·place + 0, 1 or 2."""
        offsets = np.zeros(a.shape, np.uint64)
        for bit in range(int(places.max(initial=0)).bit_length()):
            offsets ^= (places >> bit & 1).astype(np.uint64)[..., None] * self._powers[2 + bit]
        for bit in range(self._call.bit_length()):
            if self._call >> bit & 1:
                offsets ^= self._powers[32 + bit]
        first, second = self._powers[:2]
        return np.stack([a ^ offsets, b ^ offsets ^ first, a ^ b ^ offsets ^ second])

    def _hash(self, y: Blocks, places: Places) -> Blocks:
        return self._permute(y, places) ^ _doubled(y)


def _pair(left: NDArray[np.integer], right: NDArray[np.integer]) -> Blocks:
    return np.stack([left, right], axis=-1).astype(np.uint64, copy=False)


def _doubled(words: Blocks) -> Blocks:
    """Each word times x, modulo x^64 + x^4 + x^3 + x + 1."""
    return np.asarray(words << 1 ^ (words >> 63) * 0x1B)


def _omega(x: Blocks) -> Blocks:
    return _pair(x[..., 0] ^ x[..., 1], x[..., 0])


def _combination(c: Blocks, a: Blocks, b: Blocks) -> Blocks:
    """What an evaluator adds who holds a and b, and opens the control value c[0] + c[1]·ω²."""
    t = _omega(a) ^ b
    parity = _pair((~a[..., 0] & _ONE) * b[..., 0], (~b[..., 0] & _ONE) * a[..., 1])
    return np.where(c[..., :1], t, 0) ^ np.where(c[..., 1:], _omega(_omega(t)), 0) ^ parity


def _sums(hashes: NDArray[np.uint64]) -> Blocks:
    """The left half takes H(A) ⊕ H(A ⊕ B), and the right half H(B) ⊕ H(A ⊕ B)."""
    return _pair(hashes[0] ^ hashes[2], hashes[1] ^ hashes[2])


def _ciphertexts(to10: Blocks, to01: Blocks) -> NDArray[np.uint64]:
    """The three values whose `_sums` take row (0, 0) to rows (1, 0) and (0, 1)."""
    return np.stack([to10[..., 0] ^ to10[..., 1], to01[..., 0] ^ to01[..., 1], to10[..., 1]])
