/* Histograms over bins that one party keeps secret. reference/histogram.py defines the functions. */
#include "buffers.h"
#include "half_tree.h"

#define BATCH 8 /* vectors in the AES pipeline, each block of them from another row */
#define BATCH_ROWS (BATCH * VEC_BLOCKS)
#define ROW_MULTIPLE 32 /* whole batches in every instruction set */
#define MAX_BINS 65536

typedef uint32_t vec32 __attribute__((vector_size(sizeof(vec))));
typedef uint64_t vec64 __attribute__((vector_size(sizeof(vec))));
typedef uint32_t block32 __attribute__((vector_size(16)));
typedef uint64_t block64 __attribute__((vector_size(16)));

/* x + y or x - y, for a `vec` or a `block` of 64-bit values if `wide`, and else of 32-bit ones. */
#define EACH(type, x, op, y) \
    (wide ? (type)((type##64)(x) op (type##64)(y)) : (type)((type##32)(x) op (type##32)(y)))

typedef struct {
    aes_key tree_key, leaf_key;
    Py_ssize_t rows, bins, planes;
    int depth;
    const uint8_t *labels;
    const uint8_t *own; /* the helper's Δ, or the owner's bins */
    uint8_t *sums, *values, *histogram;
    vec *nodes;     /* [node][BATCH] */
    vec *partial;   /* [plane][bin], not yet added over the blocks of a vector */
} trees;

typedef uint16_t word16 __attribute__((aligned(1), may_alias));

INLINE unsigned bin_at(const uint8_t *bins, Py_ssize_t row) { return ((const word16 *)bins)[row]; }

static bool bins_fit(const Py_buffer *bins, Py_ssize_t count) {
    uint16_t largest = 0;
    for (Py_ssize_t row = 0; row < bins->len / 2; row++) {
        uint16_t bin = bin_at(bins->buf, row);
        largest = bin > largest ? bin : largest;
    }
    return require(largest < count, "a bin lies outside the histogram");
}

INLINE void add_plane(uint8_t *to, block x, bool wide) {
    block_store(to, EACH(block, block_load(to), +, x));
}

/* Splits each of `count` nodes, and adds the left children to `sum`. */
INLINE void split_level(const aes_key *key, vec *nodes, Py_ssize_t count, vec *sum) {
    for (vec *left = nodes; left < nodes + count * BATCH; left += BATCH) {
        vec x[BATCH];
        left_children(key, left, x, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) {
            vec parent = left[i], child = x[i];
            left[i] = child;
            left[count * BATCH + i] = parent ^ child;
            sum[i] ^= child;
        }
    }
}

/* Adds each row's error to both children of the node on its path. */
INLINE void repair_level(vec *nodes, Py_ssize_t count, const uint8_t *bins, const vec *errors) {
    for (int row = 0; row < BATCH_ROWS; row++) {
        block error = block_load((const uint8_t *)errors + 16 * row);
        uint8_t *left = (uint8_t *)(nodes + (bin_at(bins, row) & (count - 1)) * BATCH) + 16 * row;
        uint8_t *right = left + count * BATCH * sizeof(vec);
        add_block(left, error);
        add_block(right, error);
    }
}

INLINE void grow_batch(const trees *job, Py_ssize_t row, bool is_owner) {
    const uint8_t *labels = job->labels + 16 * row;
    vec delta = is_owner ? (vec){0} : vec_broadcast(block_load(job->own));
    UNROLL for (int i = 0; i < BATCH; i++) {
        job->nodes[i] = vec_load(labels + i * sizeof(vec));
        job->nodes[BATCH + i] = job->nodes[i] ^ delta;
    }
    for (int level = 1; level < job->depth; level++) {
        uint8_t *sums = job->sums + 16 * ((level - 1) * job->rows + row);
        vec sum[BATCH] = {{0}};
        labels += 16 * job->rows;
        split_level(&job->tree_key, job->nodes, 1 << level, sum);
        UNROLL for (int i = 0; i < BATCH; i++) {
            sum[i] ^= vec_load(labels + i * sizeof(vec));
            if (is_owner)
                sum[i] ^= vec_load(sums + i * sizeof(vec));
            else
                vec_store(sums + i * sizeof(vec), sum[i]);
        }
        if (is_owner) repair_level(job->nodes, 1 << level, job->own + 2 * row, sum);
    }
}

/* Expands every leaf to one plane of pads, and adds them up by bin and by row. */
INLINE void pad_batch(const trees *job, Py_ssize_t row, Py_ssize_t index, bool is_owner,
                      bool wide) {
    const vec counter = vec_broadcast((block){(uint64_t)index, 0});
    const vec *leaves = job->nodes;
    vec *partial = job->partial + index * job->bins, totals[BATCH] = {{0}};
    for (Py_ssize_t bin = 0; bin < job->bins; bin++, leaves += BATCH) {
        vec x[BATCH];
        vec sum = partial[bin];
        UNROLL for (int i = 0; i < BATCH; i++) x[i] = leaves[i] ^ counter;
        aes_encrypt(&job->leaf_key, x, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) {
            vec pad = x[i] ^ leaves[i];
            totals[i] = EACH(vec, totals[i], +, pad);
            sum = EACH(vec, sum, +, pad);
        }
        partial[bin] = sum;
    }
    uint8_t *values = job->values + 16 * (index * job->rows + row);
    UNROLL for (int i = 0; i < BATCH; i++) {
        vec value = vec_load(values + i * sizeof(vec));
        value = is_owner ? EACH(vec, value, -, totals[i]) : EACH(vec, value, +, totals[i]);
        vec_store(values + i * sizeof(vec), value);
    }
}

INLINE bool spread(trees *job, bool is_owner, bool wide) {
    size_t node_count = (size_t)BATCH << job->depth, partial_count = job->planes * job->bins;
    job->nodes = aligned_alloc(sizeof(vec), (node_count + partial_count) * sizeof(vec));
    if (!job->nodes) return false;
    job->partial = memset(job->nodes + node_count, 0, partial_count * sizeof(vec));

    for (Py_ssize_t row = 0; row < job->rows; row += BATCH_ROWS) {
        grow_batch(job, row, is_owner);
        for (Py_ssize_t index = 0; index < job->planes; index++)
            pad_batch(job, row, index, is_owner, wide);
    }
    const uint8_t *partial = (const uint8_t *)job->partial;
    for (Py_ssize_t index = 0; index < job->planes; index++)
        for (Py_ssize_t bin = 0; bin < job->bins; bin++)
            for (int part = 0; part < VEC_BLOCKS; part++, partial += 16) {
                block pads = block_load(partial), zero = {0};
                add_plane(job->histogram + 16 * (bin * job->planes + index),
                          is_owner ? pads : EACH(block, zero, -, pads), wide);
            }
    free(job->nodes);
    return true;
}

INLINE PyObject *run_spread(PyObject *args, bool is_owner) {
    BUFFER keys = {0}, own = {0}, labels = {0}, sums = {0}, values = {0}, histogram = {0};
    Py_ssize_t bins;
    int wide;
    if (!PyArg_ParseTuple(args, is_owner ? "y*ny*y*y*w*w*p" : "y*ny*y*w*w*w*p", &keys, &bins, &own,
                          &labels, &sums, &values, &histogram, &wide))
        return NULL;
    if (!require(2 <= bins && bins <= MAX_BINS, "the number of bins is out of range")) return NULL;
    const int depth = 32 - __builtin_clz((unsigned)bins - 1);
    const Py_ssize_t rows = labels.len / (16 * depth), planes = histogram.len / (16 * bins);
    bool valid = has_size(&keys, 2, 16, "keys") &&
                 has_size(&labels, rows / ROW_MULTIPLE, 16 * depth * ROW_MULTIPLE, "labels") &&
                 has_size(&sums, depth - 1, 16 * rows, "sums") &&
                 has_size(&histogram, planes, 16 * bins, "histogram") &&
                 has_size(&values, planes, 16 * rows, "values") &&
                 (is_owner ? has_size(&own, rows, 2, "bins") && bins_fit(&own, bins)
                           : has_size(&own, 1, 16, "delta"));
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    trees job = {.rows = rows, .bins = bins, .planes = planes, .depth = depth,
                 .labels = labels.buf, .own = own.buf, .sums = sums.buf,
                 .values = values.buf, .histogram = histogram.buf,
                 .tree_key = aes_expand(keys.buf), .leaf_key = aes_expand((uint8_t *)keys.buf + 16)};
    valid = wide ? spread(&job, is_owner, true) : spread(&job, is_owner, false);
    Py_END_ALLOW_THREADS
    return valid ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

FUNCTION(pad_rows) { return run_spread(args, false); }
FUNCTION(unpad_rows) { return run_spread(args, true); }

FUNCTION(add_rows) {
    BUFFER bins = {0}, values = {0}, histogram = {0};
    int wide;
    if (!PyArg_ParseTuple(args, "y*y*w*p", &bins, &values, &histogram, &wide)) return NULL;
    Py_ssize_t rows = bins.len / 2, planes = rows ? values.len / (16 * rows) : 0;
    bool valid = has_size(&bins, rows, 2, "bins") && has_size(&values, planes, 16 * rows, "values") &&
                 require(planes > 0, "there are no values") &&
                 has_size(&histogram, histogram.len / (16 * planes), 16 * planes, "histogram") &&
                 bins_fit(&bins, histogram.len / (16 * planes));
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *row_bins = bins.buf, *value = values.buf;
    for (Py_ssize_t index = 0; index < planes; index++) {
        uint8_t *sums = (uint8_t *)histogram.buf + 16 * index;
        for (Py_ssize_t row = 0; row < rows; row++, value += 16)
            add_plane(sums + 16 * planes * bin_at(row_bins, row), block_load(value), wide);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
