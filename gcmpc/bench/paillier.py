"""The Paillier operations, the scalar product and a training, against `phe`'s own encryption."""

from collections.abc import Callable, Iterator
from functools import partial
from timeit import timeit

import numpy as np

from gcmpc.bench.datasets import Dataset, public
from gcmpc.bench.harness import Bench, Row, named, require
from gcmpc.kernel.randomness import Randomness
from gcmpc.paillier import MIN_KEY_BITS, PrivateKey
from gcmpc.session import scalar_product
from gcmpc.table import Table, as_table
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining

DEPTH = 5
#: The size of kr-vs-kp.csv, which the generated table has too.
ROWS, COLUMNS = 3196, 36
PRODUCT_LENGTH = 2000


def _milliseconds(operation: Callable[[], object], times: int) -> float:
    operation()
    return timeit(operation, number=times) / times * 1000


def _phe_milliseconds() -> float:
    public = PrivateKey(MIN_KEY_BITS, Randomness()).phe.public_key
    return _milliseconds(partial(public.encrypt, 1), 100)


def operations(bench: Bench) -> Iterator[Row]:
    random = Randomness()
    key = PrivateKey(MIN_KEY_BITS, random)
    public, ciphertext, theirs = key.public, key.encrypt(1, random), _phe_milliseconds()
    ours = _milliseconds(partial(key.encrypt, 1, random), 1000)
    key.expect(1_000_000)
    in_bulk = _milliseconds(partial(key.encrypt, 1, random), 1000)
    yield Row("encrypt, with the largest tables", in_bulk, "ms")
    yield Row("encrypt, phe", theirs, "ms")
    yield Row("encrypt", ours, "ms")
    yield Row("encrypt: phe / ours", theirs / ours, "×")
    for name, operation, times in (
        ("add", lambda: ciphertext * (ciphertext - 1) % public.square, 50_000),
        ("re-randomise", partial(public.rerandomise, ciphertext, public.draw_blinding(random)), 50),
        ("decrypt", partial(key.decrypt, ciphertext), 100),
    ):
        yield Row(name, _milliseconds(operation, times), "ms")


def product(bench: Bench) -> Iterator[Row]:
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, PRODUCT_LENGTH)).tolist()
    for label, bits in (("bits=32", 32), ("the default bound", None)):
        a, b = bench.run(*(partial(scalar_product, vector=v, bits=bits) for v in (x, y)))
        require(a.value + b.value == sum(u * v for u, v in zip(x, y, strict=True)), "the product")
        yield Row(f"scalar product of {PRODUCT_LENGTH:,}, {label}", a.cost.seconds, "s")


def _bits() -> Table:
    cells = np.random.default_rng(0).random((ROWS, COLUMNS)) < 0.5
    label = cells[:, ::3].sum(axis=1) > COLUMNS // 6
    return as_table(np.column_stack([cells, label]).astype(int))


def training(bench: Bench) -> Iterator[Row]:
    data = public(bench.data, "kr-vs-kp") or Dataset(f"generated {ROWS:,} × {COLUMNS}", _bits)
    theirs = _phe_milliseconds() * ROWS * DEPTH / 1000
    run = data.train(bench, TreeTraining, TreeSettings(max_depth=DEPTH))
    yield from run.figures(f"{data.name}, depth {DEPTH}", memory=500)
    yield Row("inner nodes", len(run.values[0].leaves) - 1)
    yield Row("phe encrypting rows × depth values, from 100 of them", theirs, "s")
    yield Row("training / phe", run.seconds / theirs, "×", at_most=0.2)


PARTS = named(operations, product, training)
