#pragma once

#include "buffers.h"
#include "vec.h"

/* The encryptions under `seed` of the blocks (first, high), (first + 1, high) and so on. */
void expand_blocks(const void *seed, uint64_t first, uint64_t high, void *out, size_t count);

/* The same for a seed of 16 bytes. One of 32 also holds two words that the counters start from. */
void expand_seed(const Py_buffer *seed, uint64_t first, uint64_t high, void *out, size_t count);

/* The key that is the encryption under `seed` of the block (low, high). */
static __attribute__((noinline, unused)) aes_key derived_key(const void *seed, uint64_t low, uint64_t high) {
    block bytes;
    expand_blocks(seed, low, high, &bytes, 1);
    return aes_expand(&bytes);
}

/* Opens labels of shape (rows, lanes, 2), with any strides between labels. */
bool open_wires(PyObject *wires, Py_buffer *buffer);
