"""The circuits of `gcmpc bench gates`, each with inputs and with an answer from outside gcmpc."""

import hashlib
import operator
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from gcmpc.circuit import Circuit, UInt, build, concatenate, minimum, read_bristol, sort
from gcmpc.errors import InputError

_WORD = UInt(32)
#: FIPS 180-4, section 5.3.3
_SHA256_START = 0x6A09E667BB67AE853C6EF372A54FF53A510E527F9B05688C1F83D9AB5BE0CD19


@dataclass(frozen=True)
class Workload:
    """Role a has the input x, and role b has y and learns z."""

    name: str
    program: Callable[[Circuit], None]
    values: Callable[[], tuple[Any, ...]]  # x, y and the right z

    def circuit(self) -> Circuit:
        circuit = build(self.program)
        circuit.plan()
        return circuit


def _words(count: int) -> Any:
    return np.random.default_rng(count).integers(1 << 32, size=(2, count), dtype=np.uint32)


def _elementwise(name: str, operation: Callable[[Any, Any], Any], count: int) -> Workload:
    def program(c: Circuit) -> None:
        z = operation(c.input("x", _WORD, "a", count), c.input("y", _WORD, "b", count))
        c.output("z", z.wrap(_WORD) if z.type.bits > 32 else z, to="b")

    def values() -> tuple[Any, Any, Any]:
        x, y = _words(count)
        return x, y, operation(x, y)

    return Workload(name, program, values)


add = partial(_elementwise, "32-bit add", operator.add)
compare = partial(_elementwise, "32-bit compare", operator.lt)
multiply = partial(_elementwise, "32-bit multiply", operator.mul)


def sorting(count: int) -> Workload:
    def program(c: Circuit) -> None:
        halves = c.input("x", _WORD, "a", count // 2), c.input("y", _WORD, "b", count // 2)
        c.output("z", sort(concatenate(halves)), to="b")

    def values() -> tuple[Any, Any, Any]:
        x, y = both = _words(count // 2)
        return x, y, np.sort(both, axis=None)

    return Workload(f"sorting {count:,} numbers", program, values)


def multiplication_loop(count: int) -> Workload:
    def program(c: Circuit) -> None:
        z, y = c.input("x", _WORD, "a"), c.input("y", _WORD, "b")
        for _ in range(count):
            z = (z * y).wrap(_WORD)
        c.output("z", z, to="b")

    name = f"a loop of {count:,} multiplications"
    return Workload(name, program, lambda: (5, 7, 5 * pow(7, count, 1 << 32) % (1 << 32)))


def edit_distance(length: int, c: Circuit) -> None:
    """Five operations on single numbers for each pair of letters."""
    x, y = c.input("x", UInt(8), "a", length), c.input("y", UInt(8), "b", length)
    row = [c.constant(j) for j in range(length + 1)]
    for i in range(length):
        above, row = row, [c.constant(i + 1)]
        for j in range(length):
            gap = minimum(above[j + 1] + 1, row[j] + 1)
            row.append(minimum(gap, above[j] + (x[i] != y[j])))
    c.output("z", row[-1], to="b")


def bristol_file(data: Path, name: str) -> Path:
    path = data / "bristol" / name
    if not path.is_file():
        raise InputError(f"there is no {path}", "--data names the folder that holds bristol/.")
    return path


def _bristol_array(name: str, path: Path, rows: list[tuple[bytes, bytes, bytes]]) -> Workload:
    """Each row has both inputs and the answer."""

    def program(c: Circuit) -> None:
        function, count = read_bristol(path), len(rows)
        x_bits, y_bits = function.input_bits
        x, y = c.input("x", UInt(x_bits), "a", count), c.input("y", UInt(y_bits), "b", count)
        c.output("z", function(x, y), to="b")

    return Workload(name, program, lambda: tuple(map(_numbers, zip(*rows, strict=True))))


def aes(data: Path, count: int) -> Workload:
    pairs = [(os.urandom(16), os.urandom(16)) for _ in range(count)]
    rows = [(key, block, _sealed(key, block)) for key, block in pairs]
    return _bristol_array("AES-128", bristol_file(data, "aes_128.txt"), rows)


def sha256(data: Path, count: int) -> Workload:
    messages, start = [os.urandom(55) for _ in range(count)], _SHA256_START.to_bytes(32)
    rows = [(_padded(message), start, hashlib.sha256(message).digest()) for message in messages]
    return _bristol_array("SHA-256", bristol_file(data, "sha256.txt"), rows)


def sha256_chain(data: Path, count: int) -> Workload:
    path = bristol_file(data, "sha256.txt")

    def program(c: Circuit) -> None:
        compress = read_bristol(path)
        blocks = c.input("x", UInt(512), "a", count)
        state: Any = c.input("y", UInt(256), "b")
        for index in range(count):
            state = compress(blocks[index], state)
        c.output("z", state, to="b")

    def values() -> tuple[Any, Any, Any]:
        message = np.random.default_rng(count).bytes(64 * count - 9)
        padded = _padded(message)
        blocks = _numbers([padded[start : start + 64] for start in range(0, len(padded), 64)])
        return blocks, _SHA256_START, int.from_bytes(hashlib.sha256(message).digest())

    return Workload(f"a chain of {count} SHA-256 blocks", program, values)


def _sealed(key: bytes, block: bytes) -> bytes:
    return Cipher(algorithms.AES128(key), modes.ECB()).encryptor().update(block)


def _padded(message: bytes) -> bytes:
    """For a message that is nine bytes short of whole blocks."""
    return message + b"\x80" + (8 * len(message)).to_bytes(8)


def _numbers(strings: Iterable[bytes]) -> list[int]:
    return [int.from_bytes(string) for string in strings]
