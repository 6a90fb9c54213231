/* The step of a half-tree. reference/aes.py has the paper and the same in NumPy. */
#pragma once

#include "vec.h"

/* (low, high) becomes (high, low ^ high). */
INLINE vec orthomorphism(vec x) {
    return vec_swap_words(x) ^ (x & vec_broadcast((block){0, UINT64_MAX}));
}

/* The left children of `count` vectors of nodes. A right child is its parent plus the left. */
INLINE void left_children(const aes_key *key, const vec *parents, vec *left, int count) {
    UNROLL for (int i = 0; i < count; i++) left[i] = orthomorphism(parents[i]);
    aes_encrypt(key, left, count);
    UNROLL for (int i = 0; i < count; i++) left[i] ^= orthomorphism(parents[i]);
}
