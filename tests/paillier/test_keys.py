import math
import random

import gmpy2
import numpy as np
import pytest

from gcmpc.errors import InputError, ProtocolError
from gcmpc.kernel.randomness import Prg, Randomness
from gcmpc.paillier import PrivateKey
from gcmpc.paillier.keys import Modulus
from gcmpc.paillier.packing import Slots
from gcmpc.paillier.powers import Powers
from tests.paillier_support import noise_of, paillier_key


def test_the_primes_meet_the_conditions_of_the_fast_encryption():
    for key in (paillier_key("a"), paillier_key("b"), PrivateKey(2048, Randomness())):
        p, q = key.phe.p, key.phe.q
        assert gmpy2.is_prime(p)
        assert gmpy2.is_prime(q)
        assert (p % 4, q % 4, math.gcd(p - 1, q - 1), (p * q).bit_length()) == (3, 3, 2, 2048)


def test_phe_decrypts_our_ciphertexts_and_we_decrypt_its():
    key = paillier_key()
    n = key.phe.public_key.n
    for value in (0, 1, n - 1, -5, random.Random(1).randrange(n)):
        assert key.phe.raw_decrypt(int(key.encrypt(value, Randomness()))) == value % n
        assert key.decrypt(key.phe.public_key.raw_encrypt(value % n)) == value % n


def test_the_noise_is_the_fixed_base_to_an_exponent_of_half_the_modulus():
    key, seed = paillier_key(), bytes(range(16))
    n, p, q = key.phe.public_key.n, key.phe.p, key.phe.q
    exponent = Prg(seed).integer(1024)
    assert gmpy2.legendre(-key._base, p) == gmpy2.legendre(-key._base, q) == 1
    assert noise_of(key, key.encrypt(7, Prg(seed))) == gmpy2.powmod(key._base, n * exponent, n * n)


def test_no_two_encryptions_are_alike():
    assert len({paillier_key().encrypt(0, Randomness()) for _ in range(20)}) == 20


@pytest.mark.parametrize("bits", [-2048, 0, 1024, 2032, 2049, 8208])
def test_a_key_of_a_bad_size_is_refused(bits):
    with pytest.raises(InputError, match=f"{bits} bits"):
        PrivateKey(bits, Randomness())


@pytest.mark.parametrize("n", [0, 2**1023 + 1, 2**2047 - 1, 2**2047, 2**2048 + 1])
def test_a_peers_modulus_of_another_size_is_refused(n):
    with pytest.raises(ProtocolError, match="modulus"):
        Modulus(n.to_bytes(300, "little")).checked(2048)


def test_a_ciphertext_out_of_range_is_refused():
    key = paillier_key().public
    assert key.from_array(key.to_array([1, key.square - 1])) == [1, key.square - 1]
    for bad in (0, key.square, 2**4096 - 1):
        with pytest.raises(ProtocolError, match="out of range"):
            key.from_array(key.to_array([1, bad]))


@pytest.mark.parametrize("value_bits", [1, 12, 23, 48])
def test_full_slots_under_full_masks_neither_carry_nor_pass_the_modulus(value_bits):
    slots = Slots(2048, value_bits)
    largest = [2**value_bits - 1 + 2 ** (value_bits + 40) - 1] * slots.count
    assert slots.unpack(slots.pack(largest)) == largest
    assert slots.pack(largest) < 2**2047
    masks = np.array([slots.draw_masks(Randomness()) for _ in range(64)], object)
    assert {mask.bit_length() for mask in masks.max(axis=0)} == {value_bits + 40}


@pytest.mark.parametrize(("bits", "width"), [(1024, 8), (1032, 10), (72, 9)])
def test_a_table_gives_pythons_powers(bits, width):
    prime, base = int(gmpy2.next_prime(3 << bits - 2)), 3**2000
    table = Powers(gmpy2.mpz(base % prime**2), gmpy2.mpz(prime), width)
    for exponent in (0, 1, 1 << width, 2**bits - 1, 7**1000 % 2**bits):
        digits = [exponent >> at & (1 << width) - 1 for at in range(0, bits, width)]
        assert table.power(np.array(digits)) == pow(base, exponent, prime**2)


def test_larger_tables_give_the_same_ciphertext():
    key, seed = PrivateKey(2048, Randomness()), bytes(32)
    before = key.encrypt(7, Prg(seed))
    key.expect(8000)
    assert key._tables[0].width == 9
    assert key.encrypt(7, Prg(seed)) == before
