/* Histograms over bins that one party keeps secret. reference/trees.py defines the functions. */
#include "arguments.h"
#include "half_tree.h"

#define ROW_MULTIPLE 32 /* whole batches in every instruction set, with a row in each block */
#define MAX_BINS 65536

typedef uint32_t vec32 __attribute__((vector_size(sizeof(vec))));
typedef uint32_t block32 __attribute__((vector_size(16)));

/* x + y or x - y, for a `vec` or a `block` of 64-bit values if `wide`, and else of 32-bit ones. */
#define EACH(type, x, op, y) (wide ? (type)((x) op (y)) : (type)((type##32)(x) op (type##32)(y)))

static const word16 *checked_bins(argument bins, ptrdiff_t rows, ptrdiff_t count) {
    const word16 *of_row = input(bins, rows, 2);
    uint16_t largest = 0;
    for (ptrdiff_t row = 0; row < rows; row++) largest = of_row[row] > largest ? of_row[row] : largest;
    require(largest < count, "a bin lies outside the histogram");
    return of_row;
}

/* Expands a batch of rows' leaves to one plane of pads, and adds them up by bin and by row. */
INLINE void pad_batch(const aes_key *key, const vec *leaves, ptrdiff_t bins, uint64_t plane, vec *by_bin,
                      loose_vec *values, bool is_owner, bool wide) {
    const vec counter = vec_broadcast((block){plane, 0});
    vec by_row[BATCH] = {{0}};
    for (ptrdiff_t bin = 0; bin < bins; bin++, leaves += BATCH) {
        vec x[BATCH], sum = by_bin[bin];
        UNROLL for (int i = 0; i < BATCH; i++) x[i] = leaves[i] ^ counter;
        aes_encrypt(key, x, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) {
            const vec pad = x[i] ^ leaves[i];
            by_row[i] = EACH(vec, by_row[i], +, pad);
            sum = EACH(vec, sum, +, pad);
        }
        by_bin[bin] = sum;
    }
    UNROLL for (int i = 0; i < BATCH; i++)
        values[i] = is_owner ? EACH(vec, values[i], -, by_row[i]) : EACH(vec, values[i], +, by_row[i]);
}

/* Kept apart from its caller, whose work would crowd the AES states out of 16 registers. */
static __attribute__((noinline)) void pad_plane(const aes_key *key, const vec *leaves, ptrdiff_t bins,
        uint64_t plane, vec *by_bin, loose_vec *values, bool is_owner, bool wide) {
    wide ? pad_batch(key, leaves, bins, plane, by_bin, values, is_owner, true)
         : pad_batch(key, leaves, bins, plane, by_bin, values, is_owner, false);
}

FUNCTIONS(unpad_rows, pad_rows, is_owner, keys, bins, own, labels, sums, values, histogram, wide) {
    const ptrdiff_t bins = a->bins.number, wide = a->wide.number;
    require(2 <= bins && bins <= MAX_BINS, "the number of bins is out of range");
    const int depth = 32 - __builtin_clz((unsigned)bins - 1);
    const ptrdiff_t rows = count_of(a->labels, 16 * depth), planes = count_of(a->histogram, 16 * bins);
    const label *keys = input(a->keys, 2, 16);
    const aes_key tree_key = aes_expand(keys), leaf_key = aes_expand(keys + 1);
    const label *labels = input(a->labels, rows / ROW_MULTIPLE, 16 * depth * ROW_MULTIPLE);
    label *sums = output_if(!is_owner, a->sums, depth - 1, 16 * rows);
    label *histogram = output(a->histogram, planes, 16 * bins), *values = output(a->values, planes, 16 * rows);
    const word16 *holes = is_owner ? checked_bins(a->own, rows, bins) : NULL;
    const block delta = is_owner ? (block){0} : input_block(a->own);
    vec *leaves = scratch(BATCH << depth, sizeof(vec)), *by_bin = scratch(planes * bins, sizeof(vec));

    for (ptrdiff_t row = 0; row < rows; row += BATCH_BLOCKS) {
        grow_half_trees(&tree_key, delta, is_owner ? holes + row : NULL, labels + row, sums + row, rows,
                        (label *)leaves, depth, BATCH_BLOCKS);
        for (ptrdiff_t plane = 0; plane < planes; plane++) {
            loose_vec *own = (loose_vec *)(values + plane * rows + row);
            pad_plane(&leaf_key, leaves, bins, plane, by_bin + plane * bins, own, is_owner, wide);
        }
    }
    const label *pads = (const label *)by_bin; /* each vector's blocks are still to be added up */
    for (ptrdiff_t plane = 0; plane < planes; plane++)
        for (ptrdiff_t i = 0; i < bins * VEC_BLOCKS; i++, pads++) {
            label *sum = histogram + i / VEC_BLOCKS * planes + plane;
            *sum = is_owner ? EACH(block, *sum, +, *pads) : EACH(block, *sum, -, *pads);
        }
}

FUNCTION(add_rows, bins, values, histogram, wide) {
    const ptrdiff_t rows = count_of(a->bins, 2), planes = count_of(a->values, 16 * rows);
    const ptrdiff_t count = count_of(a->histogram, 16 * planes), wide = a->wide.number;
    const label *value = input(a->values, planes, 16 * rows);
    label *histogram = output(a->histogram, count, 16 * planes);
    const word16 *bins = checked_bins(a->bins, rows, count);
    for (ptrdiff_t plane = 0; plane < planes; plane++, histogram++)
        for (ptrdiff_t row = 0; row < rows; row++, value++) {
            label *sum = histogram + planes * bins[row];
            *sum = EACH(block, *sum, +, *value);
        }
}
