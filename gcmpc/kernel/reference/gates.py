"""Garbling and evaluating a block of gates on many lanes.

Each call has AES keys of its own, made from the public `seed` and the number `call`, which is
also the upper part of its tweaks. The tables list the AND gates tile by tile: while eight lanes are
left, each gate on those eight, and then each gate on one lane.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Bytes, Numbers, Places, expand_blocks
from gcmpc.kernel.reference.half_gates import HalfGates
from gcmpc.kernel.reference.three_halves import ThreeHalves

_GROUP = 8

#: Slots, loads, gates, layers and stores, as `gcmpc.circuit.compile.block.Block` describes them.
BlockArrays: TypeAlias = tuple[int, Numbers, Numbers, Numbers, Numbers]
#: Labels (rows, lanes, 2) of any strides, each with its lanes to use, or the first of them.
Sources: TypeAlias = tuple[tuple[Blocks, Places | int], ...]
_AndGates: TypeAlias = Callable[[Blocks, Blocks, Places, Places], Blocks]


def garble(
    three_halves: bool,
    block: BlockArrays,
    sources: Sources,
    wiring: Numbers,
    lanes: int,
    seed: bytes,
    call: int,
    delta: Blocks,
    dice_seed: bytes,
    tables: Bytes,
    out: Blocks,
) -> None:
    """From the sources' zero labels, write the tables, and the zero labels (stores, lanes, 2).

    `wiring` has the source and the row of each load. `delta` and `dice_seed` are secret.
    """
    run = partial(_run, block, sources, wiring, lanes, delta, out)
    if three_halves:
        count = _and_gates(block) * lanes
        dice = expand_blocks(dice_seed, 0, call, count // 16 + 1).view(np.uint8).reshape(-1)
        scheme = ThreeHalves(seed, call, tables, count)
        run(partial(scheme.garble, delta=delta, dice=dice))
        scheme.finish()
    else:
        run(partial(HalfGates(seed, call, tables).garble, delta=delta))


def evaluate(
    three_halves: bool,
    block: BlockArrays,
    sources: Sources,
    wiring: Numbers,
    lanes: int,
    seed: bytes,
    call: int,
    tables: Bytes,
    out: Blocks,
) -> None:
    """From the sources' active labels and the tables, write the active labels of the stores."""
    count = _and_gates(block) * lanes
    shared = seed, call, tables
    scheme = ThreeHalves(*shared, count) if three_halves else HalfGates(*shared)
    _run(block, sources, wiring, lanes, np.zeros(2, np.uint64), out, scheme.evaluate)


def _and_gates(block: BlockArrays) -> int:
    return int(block[3][:, 1].sum())


def _run(
    block: BlockArrays,
    sources: Sources,
    wiring: Numbers,
    lanes: int,
    one: Blocks,
    out: Blocks,
    and_gates: _AndGates,
) -> None:
    slot_count, loads, gates, layers, stores = block
    slots = np.zeros((slot_count, lanes, 2), np.uint64)
    slots[1] = one
    for index, (wires, chosen) in enumerate(sources):
        own = wiring[:, 0] == index
        columns = np.arange(chosen, chosen + lanes) if isinstance(chosen, int) else chosen
        slots[loads[own, 1]] = wires[wiring[own, 1, None], columns]

    rows, places = _numbering(layers[:, 1].astype(np.intp), lanes)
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
