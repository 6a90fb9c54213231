"""`Bytes`, and the ciphers on their official vectors and against libraries."""

import hashlib
import hmac
import random

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import gcmpc
from gcmpc import Bytes, Circuit, InputError, UInt, crypto, from_bytes
from tests.circuit.programs import and_gates, circuit_of, compute

PLAIN = "0x00112233445566778899aabbccddeeff"


def strings(size, count=5):
    rng = random.Random(size)
    return [bytes(size), b"\xff" * size, *(rng.randbytes(size) for _ in range(count))]


@pytest.mark.parametrize(
    ("cipher", "size", "expected"),
    [
        (crypto.aes128, 16, "69c4e0d86a7b0430d8cdb78070b4c55a"),
        (crypto.aes256, 32, "8ea2b7ca516745bfeafc49904b496089"),
    ],
)
def test_aes_on_fips_197_and_on_arrays(cipher, size, expected, run):
    key = bytes(range(size))
    assert compute(cipher, (Bytes(size), key), (Bytes(16), PLAIN), run=run).hex() == expected
    assert compute(lambda x: cipher(key, x), (Bytes(16), PLAIN)).hex() == expected
    keys, blocks = strings(size), strings(16, 20)
    found = compute(lambda k, x: cipher(k[:, None], x), (Bytes(size), keys), (Bytes(16), blocks))
    for key, row in zip(keys, found, strict=True):
        aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
        assert row == [aes.update(block) for block in blocks]


def test_sha256_on_the_vector_of_fips_180():
    expected = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert compute(crypto.sha256, (Bytes(3), b"abc")).hex() == expected


@pytest.mark.slow
@pytest.mark.parametrize("size", [55, 56, 64, 119])
def test_sha256_at_the_edges_of_its_padding(size, run):
    found = compute(crypto.sha256, (Bytes(size), strings(size)), run=run)
    assert found == [hashlib.sha256(data).digest() for data in strings(size)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "data", "start"),
    [
        (b"\x0b" * 20, b"Hi There", "b0344c61d8db38535ca8afceaf0bf12b"),
        (
            b"\xaa" * 131,
            b"Test Using Larger Than Block-Size Key - Hash Key First",
            "60e431591ee0b67f",
        ),
        (bytes(range(64)), b"a key of exactly one block", ""),
    ],
)
def test_hmac_on_rfc_4231(key, data, start):
    tag = compute(crypto.hmac_sha256, (Bytes(len(key)), key), (Bytes(len(data)), data))
    assert tag.hex().startswith(start)
    assert tag == hmac.digest(key, data, "sha256")


def test_gates():
    assert and_gates(crypto.aes128, Bytes(16), Bytes(16)) == 6400
    assert and_gates(crypto.aes128, Bytes(16), (Bytes(16), 10)) == 1280 + 10 * 5120
    assert and_gates(crypto.sha256, Bytes(55)) <= 23_000


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: x + b"\0-" + y, lambda x, y: x + b"\0-" + y),
        (lambda x, y: x < y, lambda x, y: x < y),
        (lambda x, y: x == bytes(3), lambda x, y: x == bytes(3)),
        (lambda x, y: ~x ^ y, lambda x, y: bytes(255 ^ i ^ j for i, j in zip(x, y, strict=True))),
        (gcmpc.maximum, max),
        (lambda x, y: gcmpc.where(x > y, x, "a"), lambda x, y: x if x > y else b"a\0\0"),
        (lambda x, y: x.to_bytes(), lambda x, y: list(x)),
        (lambda x, y: from_bytes(x.to_bytes()[:, 1:]), lambda x, y: x[1:]),
        (lambda x, y: x.wrap(UInt(24)) + 1, lambda x, y: int.from_bytes(x) + 1),
        (lambda x, y: x.wrap(UInt(8)).wrap(Bytes(2)), lambda x, y: b"\0" + x[2:]),
    ],
)
def test_bytes_behave_as_pythons(function, expected):
    xs = strings(3)
    found = compute(function, (Bytes(3), xs), (Bytes(3), xs[::-1]))
    assert found == list(map(expected, xs, xs[::-1]))


def test_the_forms_of_an_input():
    given = ["é", "", "0x0000ff", b"a\0\0", bytearray(b"abc")]
    c = circuit_of(lambda x: x, (Bytes(3), 5))
    expected = [b"\xc3\xa9\0", bytes(3), b"\0\0\xff", b"a\0\0", b"abc"]
    assert c.evaluate({"x0": given})["y"].tolist() == expected
    assert c.evaluate({"x0": np.array(expected)})["y"].tolist() == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [(b"ab", "has 2 bytes"), ("0x00ff", "has 2 bytes"), ("éé", "4 bytes of text"),
     ("0x12345", "odd count"), (255, "the type int"), ("\ud800", "not Unicode")],
)  # fmt: skip
def test_a_bad_input_is_refused(given, message):
    with pytest.raises(InputError, match=f"input x0 .*{message}"):
        circuit_of(lambda x: x, Bytes(3)).evaluate({"x0": given})


@pytest.mark.parametrize(
    "text",
    ["x+1", "x*2", "x-x", "-x", "abs(x)", "x>>1", "x/2", "x//2", "x**2", "x.sum()", "x.cumsum()",
     "x==1", "x==b'abcd'", "x^1", "x.bit_count()", "round(x)", "x.wrap(Bytes(2))",
     "crypto.aes128(x,x)", "crypto.sha256(x==x)", "x[x[0]]"],
)  # fmt: skip
def test_bytes_are_never_taken_for_numbers(text):
    names = {"x": Circuit().input("x", Bytes(3), "a", 2), "Bytes": Bytes, "crypto": crypto}
    with pytest.raises(InputError, match="Bytes"):
        eval(text, names)
