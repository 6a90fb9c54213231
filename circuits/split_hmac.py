"""Role b learns the HMAC of its message, under a key that is the XOR of the parties' halves.

Neither learns the key, and a does not learn the message. The tag covers all `size` bytes, with the
zeros that pad a shorter text.

gcmpc run circuits/split_hmac.py --local --set key_size=4 --set size=5 \
    --input a=0x1f2e3d4c --input b=0x554b5b29 --input message=hello
"""

from gcmpc import Bytes, Circuit, crypto


def split_hmac(c: Circuit, size: int = 32, key_size: int = 32) -> None:
    key = c.input("a", Bytes(key_size), owner="a") ^ c.input("b", Bytes(key_size), owner="b")
    message = c.input("message", Bytes(size), owner="b")
    c.output("tag", crypto.hmac_sha256(key, message), to="b")
