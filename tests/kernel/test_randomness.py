import copy
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import gcmpc
from gcmpc.kernel.randomness import Prg, PublicCoins, Randomness


def test_the_generator_is_aes_in_counter_mode():
    # The GCM specification's test cases 1 and 2 list the zero key's encryptions of 0, 1 and 2.
    expected = (
        "66e94bd4ef8a2c3b884cfa59ca342b2e"
        "58e2fccefa7e3061367f1d57a4e7455a"
        "0388dace60b6a392f328c2b971b2fe78"
    )
    generator = Prg(bytes(16))
    assert (generator.take(5) + generator.take(43)).hex() == expected


@pytest.mark.parametrize("count", [16, 10_000])
def test_a_copy_does_not_repeat_the_stream(count):
    random = Randomness()
    copies = [random, pickle.loads(pickle.dumps(random)), copy.deepcopy(random)]
    assert len({source.take(count) for source in copies}) == 3


def test_a_seeded_generator_refuses_to_be_copied_or_forked(monkeypatch):
    generator = Prg(bytes(16))
    for duplicate in (pickle.dumps, copy.copy, copy.deepcopy):
        with pytest.raises(TypeError, match="repeat"):
            duplicate(generator)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(RuntimeError, match="repeat"):
        generator.take(1)


def test_draws_cover_their_ranges():
    random = Prg(bytes(16))
    assert {random.below(5) for _ in range(200)} == set(range(5))
    assert {random.integer(3) for _ in range(200)} == set(range(8))
    assert len({tuple(random.permutation(3)) for _ in range(200)}) == 6
    assert np.unpackbits(random.array((4096,), np.uint8)).mean() == pytest.approx(0.5, abs=0.02)


def test_public_coins_cannot_stand_in_for_secret_randomness():
    coins, same = PublicCoins(bytes(16)), PublicCoins(bytes(16))
    assert len({coins.key(), coins.key(), same.key()}) == 2
    assert coins.permutation(50).tolist() == same.permutation(50).tolist()
    assert not isinstance(coins, Randomness)
    assert not any(hasattr(coins, name) for name in ("take", "seed", "array", "integer"))


def test_no_protocol_draws_from_a_statistical_generator():
    package = Path(gcmpc.__file__).parent
    statistical = re.compile(r"^\s*(import random|from random )|np\.random|numpy\.random", re.M)
    public = ("bench", "demo")  # these make up their own data
    files = [
        file
        for file in package.rglob("*.py")
        if not set(public) & set(file.relative_to(package).with_suffix("").parts)
    ]
    assert len(files) > 50
    # The folds of a cross-validation are public, and so are the trials that give a query's margins.
    found = {file.name for file in files if statistical.search(file.read_text())}
    assert found == {"joint.py", "aggregates.py"}


@pytest.mark.parametrize("count", [16, 4096, 4097, 100_000])
def test_every_bit_that_the_system_gives_changes_a_draw(monkeypatch, count):
    def drawn(flipped):
        asked = []
        monkeypatch.setattr(
            os, "urandom", lambda size: asked.append(size) or flipped.to_bytes(size, "little")
        )
        return Randomness().take(count)[:32], sum(asked)

    bits = 8 * min(count, 32)  # a long draw has a key and a first counter of its own
    assert 8 * drawn(0)[1] >= bits
    assert len({drawn(1 << bit)[0] for bit in range(bits)} | {drawn(0)[0]}) == bits + 1
