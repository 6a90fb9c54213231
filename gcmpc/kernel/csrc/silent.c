/* Silent OT: the trees of the noise, and the local code. reference/trees.py defines them. */
#include "arguments.h"
#include "half_tree.h"

#define LANES 4
#define ROW (16 * LANES) /* bytes: a block for each lane, and one cache line */
#define TERMS 10
#define CODE_ROWS 64 /* whose terms are drawn together */
#define AHEAD 4      /* rows whose terms are on their way from the cache */

FUNCTION(grow_tree, seed, tree, delta, labels, sums, leaves) {
    const ptrdiff_t depth = count_of(a->labels, ROW);
    require(1 <= depth && depth <= 16, "the depth is out of range");
    const aes_key key = derived_key(input(a->seed, 1, 16), a->tree.number, 1);
    const bool is_sender = a->delta.array.len;
    const block delta = is_sender ? input_block(a->delta) : (block){0}, one = {1, 0};
    const label *labels = input(a->labels, depth, ROW);
    label *sums = output_if(is_sender, a->sums, depth - 1, ROW), *leaves = output(a->leaves, 1 << depth, ROW);
    word16 holes[LANES] = {0};
    for (int i = 0; i < LANES * depth; i++) holes[i % LANES] |= (~labels[i][0] & 1) << i / LANES;
    grow_half_trees(&key, delta, is_sender ? NULL : holes, labels, sums, LANES, leaves, depth, LANES);
    for (label *leaf = leaves; leaf < leaves + (LANES << depth); leaf += VEC_BLOCKS)
        vec_store(leaf, vec_load(leaf) & ~vec_broadcast(one));
    for (int lane = 0; !is_sender && lane < LANES; lane++) leaves[holes[lane] * LANES + lane] |= one;
}

typedef uint32_t offsets __attribute__((vector_size(sizeof(vec))));

/* The places in the secret, in bytes, of the terms of `CODE_ROWS` rows. */
INLINE void draw_terms(const aes_key *key, uint64_t row, uint32_t mask, uint32_t *terms) {
    for (int at = 0; at < CODE_ROWS * TERMS / 4; at += BATCH_BLOCKS) {
        vec x[BATCH];
        aes_counters(key, row * TERMS / 4 + at, 0, x, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++)
            vec_store(terms + 4 * (at + i * VEC_BLOCKS), (vec)((offsets)x[i] & mask));
    }
}

/* A row is summed `AHEAD` steps after its terms were asked for. */
FUNCTION(add_parities, seed, first, secret, out) {
    const ptrdiff_t size = count_of(a->secret, 1), rows = count_of(a->out, ROW * CODE_ROWS) * CODE_ROWS;
    const uint64_t first = a->first.number;
    require(ROW <= size && size <= 1 << 30 && !(size & (size - 1)), "the secret's rows are no power of two");
    require(first % CODE_ROWS == 0, "the first row is no multiple of 64");
    const aes_key key = aes_expand(input(a->seed, 1, 16));
    const uint8_t *secret = input(a->secret, size, 1);
    uint8_t *out = output(a->out, rows, ROW);
    uint32_t terms[(AHEAD + CODE_ROWS) * TERMS] = {0};
    for (ptrdiff_t start = 0; start <= rows; start += CODE_ROWS) {
        memcpy(terms, terms + CODE_ROWS * TERMS, AHEAD * TERMS * sizeof *terms);
        draw_terms(&key, first + start, size - ROW, terms + AHEAD * TERMS);
        const int end = start < rows ? CODE_ROWS : AHEAD;
        for (int row = start ? 0 : AHEAD; row < end; row++, out += ROW) {
            const uint32_t *own = terms + row * TERMS;
            UNROLL for (int i = 0; i < TERMS; i++) __builtin_prefetch(secret + own[AHEAD * TERMS + i]);
            UNROLL for (size_t at = 0; at < ROW; at += sizeof(vec)) {
                vec sum = vec_load(out + at);
                UNROLL for (int i = 0; i < TERMS; i++) sum ^= vec_load(secret + own[i] + at);
                vec_store(out + at, sum);
            }
        }
    }
}
