/* Half-trees, which grow side by side as lanes. reference/trees.py has the paper and the same in NumPy. */
#include "vec.h"

/* (low, high) becomes (high, low ^ high). */
INLINE vec orthomorphism(vec x) {
    return vec_swap_words(x) ^ (x & vec_broadcast((block){0, UINT64_MAX}));
}

/* Splits `count` vectors of nodes, and adds the left children to their lanes' `totals`. */
INLINE void split_nodes(const aes_key *key, label *left, label *right, int count, vec *totals, int lanes) {
    vec x[BATCH];
    UNROLL for (int i = 0; i < count; i++) x[i] = orthomorphism(vec_load(left + i * VEC_BLOCKS));
    aes_encrypt(key, x, count);
    UNROLL for (int i = 0; i < count; i++) {
        const vec parent = vec_load(left + i * VEC_BLOCKS), child = x[i] ^ orthomorphism(parent);
        vec_store(left + i * VEC_BLOCKS, child);
        vec_store(right + i * VEC_BLOCKS, parent ^ child);
        totals[i % (lanes / VEC_BLOCKS)] ^= child;
    }
}

/* Fills `nodes`, (2^depth, lanes). A level's `labels` and `sums` lie `stride` after those of the last.
 * The sender gives its Δ and no `holes`, and the receiver a Δ of 0. */
INLINE void grow_half_trees(const aes_key *key, block delta, const word16 *holes, const label *labels,
                            label *sums, ptrdiff_t stride, label *nodes, int depth, int lanes) {
    UNROLL for (int lane = 0; lane < lanes; lane += VEC_BLOCKS) {
        vec_store(nodes + lane, vec_load(labels + lane));
        vec_store(nodes + lanes + lane, vec_load(labels + lane) ^ vec_broadcast(delta));
    }
    for (int level = 1; level < depth; level++, sums += stride) {
        const ptrdiff_t half = (ptrdiff_t)lanes << level;
        vec totals[BATCH];
        memcpy(totals, labels + level * stride, 16 * lanes);
        for (label *left = nodes; half < BATCH_BLOCKS && left < nodes + half; left += lanes)
            split_nodes(key, left, left + half, lanes / VEC_BLOCKS, totals, lanes);
        for (label *left = nodes; half >= BATCH_BLOCKS && left < nodes + half; left += BATCH_BLOCKS)
            split_nodes(key, left, left + half, BATCH, totals, lanes);
        if (!holes) memcpy(sums, totals, 16 * lanes);
        for (int lane = 0; holes && lane < lanes; lane++) {
            const block error = ((const label *)totals)[lane] ^ sums[lane];
            label *junk = nodes + (holes[lane] & ((1 << level) - 1)) * lanes + lane;
            junk[0] ^= error, junk[half] ^= error;
        }
    }
}
