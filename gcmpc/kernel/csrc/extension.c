/* OT extension: the generator, the bit transposition, the hash and the digest of the consistency
 * check. reference/extension.py defines them. */
#include "buffers.h"
#include "vec.h"

#define ROWS 128 /* of the bit matrix: one for each bit of a label */
#define TILE 512 /* OTs */
#define TILE_ROW_BYTES (TILE / 8)
#define BATCH 8 /* vectors in the AES pipeline */
#define GROUP 16 /* seeds that are expanded together: whole trees, whatever k */

/* Interleaves the low halves, or the high halves, of the bytes of each block. */
#ifndef KERNEL_ARM
INLINE vec zip_low(vec a, vec b) { return X86(unpacklo_epi8, a, b); }
INLINE vec zip_high(vec a, vec b) { return X86(unpackhi_epi8, a, b); }
#else
INLINE vec zip_low(vec a, vec b) { return (vec)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b); }
INLINE vec zip_high(vec a, vec b) { return (vec)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b); }
#endif

/* Transposes the 8 x 8 bits at each byte position of eight rows. */
INLINE void transpose_bits(vec *rows) {
    static const uint64_t masks[3] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    UNROLL for (int stage = 0; stage < 3; stage++)
        UNROLL for (int i = 0; i < 8; i++) {
            int step = 1 << stage;
            if (i & step) continue;
            vec low = rows[i], high = rows[i + step];
            rows[i] = (low & masks[stage]) | (high << step & ~masks[stage]);
            rows[i + step] = (low >> step & masks[stage]) | (high & ~masks[stage]);
        }
}

/* Four perfect shuffles transpose 16 x 16 bytes. */
INLINE void transpose_bytes(vec *rows) {
    UNROLL for (int stage = 0; stage < 4; stage++) {
        vec shuffled[16];
        UNROLL for (int i = 0; i < 8; i++) {
            shuffled[2 * i] = zip_low(rows[i], rows[i + 8]);
            shuffled[2 * i + 1] = zip_high(rows[i], rows[i + 8]);
        }
        UNROLL for (int i = 0; i < 16; i++) rows[i] = shuffled[i];
    }
}

/* Writes the 128 * VEC_BLOCKS columns of `matrix` as labels, and spoils it. */
static void transpose(vec *matrix, uint8_t *labels) {
    for (int row = 0; row < ROWS; row += 8) transpose_bits(matrix + row);
    for (int bit = 0; bit < 8; bit++) {
        vec rows[16];
        UNROLL for (int i = 0; i < 16; i++) rows[i] = matrix[8 * i + bit];
        transpose_bytes(rows);
        UNROLL for (int i = 0; i < 16; i++)
            UNROLL for (int part = 0; part < VEC_BLOCKS; part++)
                block_store(labels + 16 * (ROWS * part + 8 * i + bit),
                            (block){rows[i][2 * part], rows[i][2 * part + 1]});
    }
}

/* Kept apart from its callers, whose sums would crowd the AES states out of 16 registers. */
static __attribute__((noinline)) void expand_batch(const aes_key *key, const uint8_t *seeds,
                                                   vec counters, vec *streams) {
    vec x[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++)
        x[i] = vec_broadcast(block_load(seeds + 16 * i)) ^ counters;
    aes_encrypt(key, x, BATCH);
    UNROLL for (int i = 0; i < BATCH; i++)
        streams[i] = x[i] ^ vec_broadcast(block_load(seeds + 16 * i));
}

/* rows[l] becomes the sum of the streams whose index has bit l. Returns the sum of all. */
INLINE vec fold_tree(vec *streams, int k, vec *rows) {
    UNROLL for (int level = 0; level < k; level++) {
        vec odd = {0};
        UNROLL for (int i = 0; i < 1 << (k - 1 - level); i++) {
            odd ^= streams[2 * i + 1];
            streams[i] = streams[2 * i] ^ streams[2 * i + 1];
        }
        rows[level] = odd;
    }
    return streams[0];
}

typedef struct {
    aes_key key;
    uint64_t first;
    const uint8_t *seeds;
    const uint8_t *choices;     /* the receiver's */
    uint64_t delta_masks[ROWS]; /* the sender's: each bit of Δ, spread over a word */
    uint8_t *corrections;
    uint8_t *labels;
    Py_ssize_t tiles;
} extension;

INLINE void extend_with(const extension *job, int k, bool is_receiver) {
    const int trees = ROWS / k, group_trees = GROUP >> k;
    for (Py_ssize_t at = 0; at < job->tiles * TILE_ROW_BYTES; at += sizeof(vec)) {
        uint8_t *corrections =
            job->corrections + (at - at % TILE_ROW_BYTES) * trees + at % TILE_ROW_BYTES;
        vec counters = vec_counters(job->first + at / 16, 0), matrix[ROWS];
        vec choices = is_receiver ? vec_load(job->choices + at) : (vec){0};
        for (int start = 0; start < trees; start += group_trees) {
            vec streams[GROUP];
            /* The transposition's scattered stores would otherwise wait for their cache lines. */
            const int tree_bytes = k * (int)sizeof(vec), group_bytes = group_trees * tree_bytes;
            UNROLL for (int i = 0; i < group_bytes; i += 64)
                __builtin_prefetch(job->labels + at * 8 * 16 + start * tree_bytes + i, 1);
            UNROLL for (int i = 0; i < GROUP; i += BATCH)
                expand_batch(&job->key, job->seeds + 16 * ((start << k) + i), counters, streams + i);
            UNROLL for (int i = 0; i < group_trees; i++) {
                int row = (start + i) * k;
                uint8_t *correction = corrections + (start + i) * TILE_ROW_BYTES;
                vec sum = fold_tree(streams + (i << k), k, matrix + row);
                if (is_receiver)
                    vec_store(correction, sum ^ choices);
                else
                    UNROLL for (int level = 0; level < k; level++)
                        matrix[row + level] ^= vec_load(correction) & job->delta_masks[row + level];
            }
        }
        transpose(matrix, job->labels + at * 8 * 16);
    }
}

INLINE void extend(const extension *job, int k, bool is_receiver) {
    if (k == 1) extend_with(job, 1, is_receiver);
    if (k == 2) extend_with(job, 2, is_receiver);
    if (k == 4) extend_with(job, 4, is_receiver);
}

/* `own` is the receiver's choices, or the sender's Δ. */
INLINE PyObject *run_extension(PyObject *args, bool is_receiver) {
    BUFFER key = {0}, seeds = {0}, own = {0}, corrections = {0}, labels = {0};
    unsigned long long first;
    int k;
    if (!PyArg_ParseTuple(args, is_receiver ? "y*Kiy*y*w*w*" : "y*Kiy*y*y*w*", &key, &first, &k,
                          &seeds, &own, &corrections, &labels))
        return NULL;
    Py_ssize_t tiles = labels.len / (16 * TILE);
    bool valid = require(k == 1 || k == 2 || k == 4, "k is not 1, 2 or 4") &&
                 has_size(&key, 1, 16, "key") && has_size(&seeds, ROWS / k << k, 16, "seeds") &&
                 has_size(&labels, tiles, 16 * TILE, "labels") &&
                 has_size(&corrections, tiles, ROWS / k * TILE_ROW_BYTES, "corrections") &&
                 (is_receiver ? has_size(&own, tiles, TILE_ROW_BYTES, "choices")
                              : has_size(&own, 1, 16, "delta"));
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *bits = own.buf;
    extension job = {.first = first, .seeds = seeds.buf, .choices = bits, .tiles = tiles,
                     .corrections = corrections.buf, .labels = labels.buf, .key = aes_expand(key.buf)};
    for (int row = 0; !is_receiver && row < ROWS; row++)
        job.delta_masks[row] = -(uint64_t)(bits[row / 8] >> row % 8 & 1);
    extend(&job, k, is_receiver);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(ot_choose) { return run_extension(args, true); }
FUNCTION(ot_extend) { return run_extension(args, false); }

/* Hashes `bytes` of blocks, which are at most a batch, into rows that lie `stride` apart. */
INLINE void hash_batch(const aes_key *key, uint64_t first, const uint8_t *blocks, size_t bytes,
                       uint8_t *out, Py_ssize_t width, Py_ssize_t stride) {
    vec inner[BATCH] = {{0}}, outer[BATCH];
    memcpy(inner, blocks, bytes);
    aes_encrypt(key, inner, BATCH);
    for (Py_ssize_t word = 0; word < width; word++) {
        UNROLL for (int i = 0; i < BATCH; i++)
            outer[i] = inner[i] ^ vec_counters(first + i * VEC_BLOCKS, word);
        aes_encrypt(key, outer, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) outer[i] ^= inner[i];
        memcpy(out + word * stride, outer, bytes);
    }
}

static void hash(const aes_key *key, uint64_t first, const uint8_t *blocks, Py_ssize_t bytes,
                 uint8_t *out, Py_ssize_t width) {
    const Py_ssize_t batch = BATCH * sizeof(vec);
    Py_ssize_t at = 0;
    for (; at + batch <= bytes; at += batch)
        hash_batch(key, first + at / 16, blocks + at, batch, out + at, width, bytes);
    if (at < bytes) hash_batch(key, first + at / 16, blocks + at, bytes - at, out + at, width, bytes);
}

FUNCTION(ot_hash) {
    BUFFER key = {0}, blocks = {0}, out = {0};
    unsigned long long first;
    if (!PyArg_ParseTuple(args, "y*Ky*w*", &key, &first, &blocks, &out)) return NULL;
    Py_ssize_t width = blocks.len ? out.len / blocks.len : 0;
    bool valid = has_size(&key, 1, 16, "key") && has_size(&blocks, blocks.len / 16, 16, "blocks") &&
                 has_size(&out, width, blocks.len, "out");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const aes_key schedule = aes_expand(key.buf);
    hash(&schedule, first, blocks.buf, blocks.len, out.buf, width);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(ot_mark) {
    BUFFER labels = {0}, bits = {0};
    if (!PyArg_ParseTuple(args, "w*y*", &labels, &bits)) return NULL;
    const Py_ssize_t bytes = bits.len;
    bool valid = has_size(&labels, bytes, 8 * 16, "labels");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *packed = bits.buf;
    uint8_t *label = labels.buf;
    for (Py_ssize_t i = 0; i < bytes; i++, label += 8 * 16) {
        const unsigned eight = packed[i];
        UNROLL for (int bit = 0; bit < 8; bit++)
            label[16 * bit] = (label[16 * bit] & 0xFE) | (eight >> bit & 1);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

#define LINE_BYTES 64 /* four labels, which share their coefficients */
#define LINE_VECS (LINE_BYTES / (int)sizeof(vec))
#define DIGEST_LINES 64
#define DIGITS (DIGEST_LINES / 8)

/* Each byte of a line's coefficients names one of 256 sums to add it to, so that a line costs
 * eight additions and not 64. */
static void digest(const aes_key *key, const uint8_t *lines, Py_ssize_t count,
                   vec (*sums)[256][LINE_VECS], uint8_t *out) {
    const Py_ssize_t batch = BATCH * sizeof(vec) / DIGITS;
    for (Py_ssize_t at = 0; at < count; at += batch) {
        vec coefficients[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) coefficients[i] = vec_counters(at / 2 + i * VEC_BLOCKS, 0);
        aes_encrypt(key, coefficients, BATCH);
        const uint8_t *digits = (const uint8_t *)coefficients;
        for (Py_ssize_t line = at; line < at + batch && line < count; line++, digits += DIGITS) {
            const uint8_t *from = lines + line * LINE_BYTES;
            __builtin_prefetch((const void *)((uintptr_t)from + 32 * LINE_BYTES));
            vec x[LINE_VECS];
            UNROLL for (int part = 0; part < LINE_VECS; part++) x[part] = vec_load(from + part * sizeof(vec));
            UNROLL for (int i = 0; i < DIGITS; i++) {
                vec *sum = sums[i][digits[i]];
                UNROLL for (int part = 0; part < LINE_VECS; part++) sum[part] ^= x[part];
            }
        }
    }
    for (int i = 0; i < DIGITS; i++)
        for (int part = 0; part < LINE_VECS; part++)
            for (int bit = 7; bit >= 0; bit--) {
                vec total = {0};
                for (int low = 0; low < 1 << bit; low++) {
                    total ^= sums[i][low + (1 << bit)][part];
                    sums[i][low][part] ^= sums[i][low + (1 << bit)][part];
                }
                vec_store(out + (8 * i + bit) * LINE_BYTES + part * sizeof(vec), total);
            }
}

FUNCTION(ot_digest) {
    BUFFER seed = {0}, labels = {0}, out = {0};
    if (!PyArg_ParseTuple(args, "y*y*w*", &seed, &labels, &out)) return NULL;
    bool valid = has_size(&seed, 1, 16, "seed") && has_size(&out, DIGEST_LINES, LINE_BYTES, "out") &&
                 has_size(&labels, labels.len / LINE_BYTES, LINE_BYTES, "labels");
    if (!valid) return NULL;
    uint8_t *scratch = PyMem_Calloc(DIGITS * 256 + 1, LINE_BYTES);
    if (!scratch) return PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    const aes_key key = aes_expand(seed.buf);
    void *aligned = scratch + -(uintptr_t)scratch % LINE_BYTES;
    digest(&key, labels.buf, labels.len / LINE_BYTES, aligned, out.buf);
    Py_END_ALLOW_THREADS
    PyMem_Free(scratch);
    Py_RETURN_NONE;
}
