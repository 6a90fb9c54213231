/* Values of 1 to 32 bits, packed for the wire. reference/packing.py defines the functions. */
#include "buffers.h"

static void pack(const word32 *restrict values, word32 *restrict packed, Py_ssize_t length, int bits) {
    const uint32_t mask = UINT32_MAX >> (32 - bits);
    for (int at = 0; at < 32 * bits; at += bits, values += length) {
        word32 *low = packed + at / 32 * length, *high = low + length;
        const int shift = at % 32;
        if (!shift) memset(low, 0, 4 * length);
        for (Py_ssize_t i = 0; i < length; i++) low[i] |= (values[i] & mask) << shift;
        if (shift + bits > 32)
            for (Py_ssize_t i = 0; i < length; i++) high[i] = (values[i] & mask) >> (32 - shift);
    }
}

static void unpack(const word32 *restrict packed, word32 *restrict values, Py_ssize_t length, int bits) {
    const uint32_t mask = UINT32_MAX >> (32 - bits);
    for (int at = 0; at < 32 * bits; at += bits, values += length) {
        const word32 *low = packed + at / 32 * length, *high = low + length;
        const int shift = at % 32;
        if (shift + bits > 32)
            for (Py_ssize_t i = 0; i < length; i++)
                values[i] = (low[i] >> shift | high[i] << (32 - shift)) & mask;
        else
            for (Py_ssize_t i = 0; i < length; i++) values[i] = low[i] >> shift & mask;
    }
}

static PyObject *repack(PyObject *args, bool is_packing) {
    BUFFER from = {0}, to = {0};
    if (!PyArg_ParseTuple(args, "y*w*", &from, &to)) return NULL;
    const Py_buffer *values = is_packing ? &from : &to, *packed = is_packing ? &to : &from;
    const Py_ssize_t length = values->len / (32 * 4), bits = length ? packed->len / (4 * length) : 1;
    bool valid = has_size(values, length, 32 * 4, "values") &&
                 has_size(packed, bits, 4 * length, "packed") &&
                 require(1 <= bits && bits <= 32, "a value has 1 to 32 bits");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    (is_packing ? pack : unpack)(from.buf, to.buf, length, (int)bits);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(pack_values) { return repack(args, true); }
FUNCTION(unpack_values) { return repack(args, false); }
