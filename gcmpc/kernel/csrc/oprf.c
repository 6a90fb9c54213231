/* The per-item steps of the oblivious PRF. reference/oprf.py defines the functions. */
#include "buffers.h"
#include "vec.h"

#define BATCH 8

/* Hashes `bytes` of each plane, which are at most a batch. The planes lie `stride` apart. */
INLINE void chain_batch(const aes_key *key, const uint8_t *blocks, Py_ssize_t planes,
                        Py_ssize_t stride, size_t bytes, uint8_t *out) {
    vec state[BATCH] = {{0}}, input[BATCH] = {{0}};
    for (Py_ssize_t plane = 0; plane < planes; plane++) {
        memcpy(input, blocks + plane * stride, bytes);
        UNROLL for (int i = 0; i < BATCH; i++) state[i] = input[i] ^= state[i];
        aes_encrypt(key, state, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) state[i] ^= input[i];
    }
    memcpy(out, state, bytes);
}

FUNCTION(chain_hash) {
    BUFFER key = {0}, blocks = {0}, out = {0};
    if (!PyArg_ParseTuple(args, "y*y*w*", &key, &blocks, &out)) return NULL;
    const Py_ssize_t bytes = out.len, planes = bytes ? blocks.len / bytes : 0;
    bool valid = has_size(&key, 1, 16, "key") && has_size(&out, bytes / 16, 16, "out") &&
                 has_size(&blocks, planes, bytes, "blocks");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const Py_ssize_t batch = BATCH * sizeof(vec);
    const uint8_t *from = blocks.buf;
    uint8_t *to = out.buf;
    const aes_key schedule = aes_expand(key.buf);
    Py_ssize_t at = 0;
    for (; at + batch <= bytes; at += batch)
        chain_batch(&schedule, from + at, planes, bytes, batch, to + at);
    if (at < bytes) chain_batch(&schedule, from + at, planes, bytes, bytes - at, to + at);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* Each of the 32 bits, four times over. */
INLINE block nibbles(uint32_t bits) {
    block x = {bits & 0xffff, bits >> 16};
    x = (x | x << 24) & 0x000000ff000000ff;
    x = (x | x << 12) & 0x000f000f000f000f;
    x = (x | x << 6) & 0x0303030303030303;
    x = (x | x << 3) & 0x1111111111111111;
    return (x << 4) - x;
}

FUNCTION(add_code) {
    BUFFER code = {0}, delta = {0}, labels = {0};
    if (!PyArg_ParseTuple(args, "y*y*w*", &code, &delta, &labels)) return NULL;
    const Py_ssize_t count = code.len / 4;
    bool valid = has_size(&code, count, 4, "code") && has_size(&delta, 1, 16, "delta") &&
                 has_size(&labels, count, 16, "labels");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const block secret = block_load(delta.buf);
    const word32 *bits = code.buf;
    uint8_t *to = labels.buf;
    for (Py_ssize_t i = 0; i < count; i++) add_block(to + 16 * i, nibbles(bits[i]) & secret);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
