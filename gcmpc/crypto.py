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

from gcmpc.circuit.language.ciphers import aes128, aes256, hmac_sha256, sha256

__all__ = ["aes128", "aes256", "hmac_sha256", "sha256"]
