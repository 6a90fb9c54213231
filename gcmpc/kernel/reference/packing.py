"""Values of 1 to 32 bits, packed for the wire.

`values` is any uint32 array of 32 n items, read as 32 rows, and `packed` is (bits, n). Each column
of `packed` holds the low bits of that column of `values`, end to end, the lowest first.
"""

from gcmpc.kernel.reference.aes import Numbers


def pack_values(values: Numbers, packed: Numbers) -> None:
    packed = packed.reshape(-1, values.size // 32)
    bits, packed[...] = len(packed), 0
    for index, row in enumerate(values.reshape(32, -1) & (1 << bits) - 1):
        word, shift = divmod(index * bits, 32)
        packed[word] |= row << shift
        if shift + bits > 32:
            packed[word + 1] = row >> 32 - shift


def unpack_values(packed: Numbers, values: Numbers) -> None:
    packed = packed.reshape(-1, values.size // 32)
    bits = len(packed)
    for index, row in enumerate(values.reshape(32, -1)):
        word, shift = divmod(index * bits, 32)
        high = packed[word + 1] << 32 - shift if shift + bits > 32 else 0
        row[...] = (packed[word] >> shift | high) & (1 << bits) - 1
