"""AES, SHA-256 and HMAC on secret `Bytes`, and on arrays of them, which broadcast.

One of two arguments may be public `bytes`.

Examples:
    >>> from gcmpc import Bytes, Circuit, crypto
    >>> c = Circuit()
    >>> key, block = c.input("key", Bytes(16), owner="a"), c.input("block", Bytes(16), owner="b")
    >>> c.output("y", crypto.aes128(key, block), to="b")
    >>> c.evaluate({"key": bytes(16), "block": bytes(16)})["y"].item().hex()
    '66e94bd4ef8a2c3b884cfa59ca342b2e'
"""

from gcmpc.circuit.language import constants, logic
from gcmpc.circuit.language.number_types import Bytes
from gcmpc.circuit.language.secret import Operand, Secret, is_secret, to_values
from gcmpc.circuit.language.value import on_codes
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import aes, sha256 as sha

__all__ = ["aes128", "aes256", "hmac_sha256", "sha256"]

_BLOCK = 64  # SHA-256's, in bytes


def aes128(key: Operand, block: Operand) -> Secret:
    """One block of 16 bytes, encrypted under a key of 16. Blocks share a key's schedule."""
    return _aes(key, block, 16)


def aes256(key: Operand, block: Operand) -> Secret:
    """One block of 16 bytes, encrypted under a key of 32. Blocks share a key's schedule."""
    return _aes(key, block, 32)


def sha256(data: Operand) -> Secret:
    """The digest of all the bytes that the type has, a text's padding included."""
    return _digest(*_strings(data=data))


def hmac_sha256(key: Operand, data: Operand) -> Secret:
    """The tag of RFC 2104, for a key and data of any sizes."""
    key, data = _strings(key=key, data=data)
    if _size(key) > _BLOCK:
        key = _digest(key)
    if _size(key) < _BLOCK:
        key += bytes(_BLOCK - _size(key))
    return _digest(_digest(data, key ^ b"\x36" * _BLOCK), key ^ b"\x5c" * _BLOCK)


def _strings(**operands: Operand) -> list[Secret]:
    if not is_secret(given := list(operands.values())):
        raise mistake("none of these operands is a secret", "Use hashlib, or c.constant(...).")
    values = to_values(given, alike=False)
    for name, value in zip(operands, values, strict=True):
        if not isinstance(value.type, Bytes):
            hint = "x.wrap(Bytes(16)) has an integer's bytes, the highest first."
            raise mistake(f"the {name} must be Bytes, and is {value.type}", hint)
    return list(map(Secret, values))


def _size(data: Secret) -> int:
    return data.type.bits // 8


def _aes(key: Operand, block: Operand, size: int) -> Secret:
    key, block = _strings(key=key, block=block)
    if (_size(key), _size(block)) != (size, 16):
        raise mistake(
            f"aes{8 * size} takes a key of Bytes({size}) and a block of Bytes(16), "
            f"not {key.type} and {block.type}",
            "Pad a short block, as in x + bytes(8), and give a long one as an array of blocks.",
        )
    first, *keys = on_codes(aes.round_keys, [key._value], Bytes(16), bits=8 * size)
    state = (block ^ Secret(first))._value
    for later in keys:
        [state] = on_codes(aes.cipher_round, [state, later], Bytes(16), is_last=later is keys[-1])
    return Secret(state)


def _digest(data: Secret, first_block: Secret | None = None) -> Secret:
    """A first block stands apart, so that an array of data can share its gates."""
    size = _size(data) + _BLOCK * (first_block is not None)
    padded = (data + (b"\x80" + bytes(-(size + 9) % _BLOCK) + (8 * size).to_bytes(8)))._value
    blocks = [] if first_block is None else [first_block._value]
    state = constants.constant(padded.graph, sha.FIRST_STATE)
    for block in blocks + logic.pieces(padded, Bytes(_BLOCK)):
        [state] = on_codes(sha.compress, [state, block], Bytes(32))
    return Secret(state)
