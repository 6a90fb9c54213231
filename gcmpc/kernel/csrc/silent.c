/* Silent OT: the trees of the noise, and the local code. reference/silent.py defines them. */
#include "half_tree.h"
#include "labels.h"

#define BATCH 8 /* vectors in the AES pipeline */
#define BATCH_BYTES (BATCH * (Py_ssize_t)sizeof(vec))
#define LANES 4
#define ROW (16 * LANES) /* bytes: a block for each lane, and one cache line */
#define TERMS 10
#define CODE_ROWS 64 /* whose terms are drawn together */
#define AHEAD 4      /* rows whose terms are on their way from the cache */

/* Splits a batch of nodes, and adds the left children to `sum`. */
INLINE void split_batch(const aes_key *key, uint8_t *left, uint8_t *right, vec *sum) {
    vec parents[BATCH], children[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) parents[i] = vec_load(left + i * sizeof(vec));
    left_children(key, parents, children, BATCH);
    UNROLL for (int i = 0; i < BATCH; i++) {
        vec_store(right + i * sizeof(vec), parents[i] ^ children[i]);
        vec_store(left + i * sizeof(vec), children[i]);
        sum[i % LANES] ^= children[i];
    }
}

/* Splits `bytes` of nodes, and adds each lane's left children to its block of `totals`. */
static void split_level(const aes_key *key, uint8_t *nodes, Py_ssize_t bytes, block *totals) {
    vec sum[LANES] = {{0}};
    const uint8_t *summed = bytes < BATCH_BYTES ? nodes : (const uint8_t *)sum;
    if (bytes < BATCH_BYTES) {
        uint8_t left[BATCH_BYTES], right[BATCH_BYTES];
        split_batch(key, memcpy(left, nodes, BATCH_BYTES), right, sum);
        memcpy(nodes, left, bytes);
        memcpy(nodes + bytes, right, bytes);
    } else {
        for (Py_ssize_t at = 0; at < bytes; at += BATCH_BYTES)
            split_batch(key, nodes + at, nodes + bytes + at, sum);
        bytes = sizeof sum;
    }
    for (int i = 0; i < bytes / 16; i++) totals[i % LANES] ^= block_load(summed + 16 * i);
}

/* One tree for each lane. Without a Δ this is the receiver, which reads `sums`. */
static void grow(const aes_key *key, const uint8_t *delta, const uint8_t *labels, uint8_t *sums,
                 uint8_t *nodes, int depth) {
    Py_ssize_t holes[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const block root = block_load(labels + 16 * lane);
        block_store(nodes + 16 * lane, root);
        block_store(nodes + ROW + 16 * lane, delta ? root ^ block_load(delta) : root);
        holes[lane] = 16 * lane + ROW * (~root[0] & 1);
    }
    for (int level = 1; level < depth; level++, sums += ROW) {
        const Py_ssize_t half = ROW << level;
        block totals[LANES];
        memcpy(totals, labels += ROW, ROW);
        split_level(key, nodes, half, totals);
        if (delta) memcpy(sums, totals, ROW);
        for (int lane = 0; !delta && lane < LANES; lane++) {
            const block error = totals[lane] ^ block_load(sums + 16 * lane);
            add_block(nodes + holes[lane], error);
            add_block(nodes + half + holes[lane], error);
            holes[lane] += half * (~labels[16 * lane] & 1);
        }
    }
    const vec even = vec_broadcast((block){~(uint64_t)1, UINT64_MAX});
    for (Py_ssize_t at = 0; at < ROW << depth; at += sizeof(vec))
        vec_store(nodes + at, vec_load(nodes + at) & even);
    for (int lane = 0; !delta && lane < LANES; lane++) nodes[holes[lane]] |= 1;
}

FUNCTION(grow_trees) {
    BUFFER seed = {0}, delta = {0}, labels = {0}, sums = {0}, leaves = {0};
    unsigned long long first;
    int depth;
    if (!PyArg_ParseTuple(args, "y*Kiy*y*w*w*", &seed, &first, &depth, &delta, &labels, &sums, &leaves))
        return NULL;
    if (!require(4 <= depth && depth <= 16, "the depth is out of range")) return NULL;
    const Py_ssize_t trees = labels.len / (ROW * depth);
    bool valid = has_size(&seed, 1, 16, "seed") && has_size(&delta, !!delta.len, 16, "delta") &&
                 has_size(&labels, trees, ROW * depth, "labels") &&
                 has_size(&sums, trees, ROW * (depth - 1), "sums") &&
                 has_size(&leaves, trees, ROW << depth, "leaves");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t tree = 0; tree < trees; tree++) {
        const aes_key key = derived_key(seed.buf, first + tree, 1);
        grow(&key, delta.len ? delta.buf : NULL, (uint8_t *)labels.buf + tree * ROW * depth,
             (uint8_t *)sums.buf + tree * ROW * (depth - 1),
             (uint8_t *)leaves.buf + tree * (ROW << depth), depth);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

typedef uint32_t offsets __attribute__((vector_size(sizeof(vec))));

/* The places in the secret, in bytes, of the terms of `CODE_ROWS` rows. */
INLINE void draw_terms(const aes_key *key, uint64_t row, uint32_t mask, uint32_t *terms) {
    for (int at = 0; at < CODE_ROWS * TERMS / 4; at += BATCH * VEC_BLOCKS) {
        vec x[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) x[i] = vec_counters(row * TERMS / 4 + at + i * VEC_BLOCKS, 0);
        aes_encrypt(key, x, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++)
            vec_store(terms + 4 * (at + i * VEC_BLOCKS), (vec)((offsets)x[i] & mask));
    }
}

/* A row is summed `AHEAD` steps after its terms were asked for. */
static void encode(const aes_key *key, uint64_t first, const uint8_t *secret, uint32_t mask,
                   uint8_t *out, Py_ssize_t rows) {
    uint32_t terms[(AHEAD + CODE_ROWS) * TERMS] = {0};
    for (Py_ssize_t start = 0; start <= rows; start += CODE_ROWS) {
        memcpy(terms, terms + CODE_ROWS * TERMS, AHEAD * TERMS * sizeof *terms);
        draw_terms(key, first + start, mask, terms + AHEAD * TERMS);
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

FUNCTION(add_parities) {
    BUFFER seed = {0}, secret = {0}, out = {0};
    unsigned long long first;
    if (!PyArg_ParseTuple(args, "y*Ky*w*", &seed, &first, &secret, &out)) return NULL;
    const Py_ssize_t size = secret.len;
    bool valid = has_size(&seed, 1, 16, "seed") &&
                 require(ROW <= size && size <= 1 << 30 && !(size & (size - 1)),
                         "the secret's rows are no power of two") &&
                 require(first % CODE_ROWS == 0, "the first row is no multiple of 64") &&
                 has_size(&out, out.len / (ROW * CODE_ROWS), ROW * CODE_ROWS, "out");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const aes_key key = aes_expand(seed.buf);
    encode(&key, first, secret.buf, (uint32_t)size - ROW, out.buf, out.len / ROW);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
