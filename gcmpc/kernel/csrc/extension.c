/* OT extension: the generator, the bit transposition, the hash and the digest of the consistency
 * check. reference/extension.py defines them. */
#include "arguments.h"

#define ROWS 128 /* of the bit matrix: one for each bit of a label */
#define TILE 512 /* OTs */
#define TILE_ROW_BYTES (TILE / 8)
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
static void transpose(vec *matrix, label *labels) {
    for (int row = 0; row < ROWS; row += 8) transpose_bits(matrix + row);
    for (int bit = 0; bit < 8; bit++) {
        vec rows[16];
        UNROLL for (int i = 0; i < 16; i++) rows[i] = matrix[8 * i + bit];
        transpose_bytes(rows);
        UNROLL for (int i = 0; i < 16; i++)
            UNROLL for (int part = 0; part < VEC_BLOCKS; part++)
                labels[ROWS * part + 8 * i + bit] = (block){rows[i][2 * part], rows[i][2 * part + 1]};
    }
}

/* Kept apart from its callers, whose sums would crowd the AES states out of 16 registers. */
static __attribute__((noinline)) void expand_batch(const aes_key *key, const label *seeds,
                                                   vec counters, vec *streams) {
    vec x[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) x[i] = vec_broadcast(seeds[i]) ^ counters;
    aes_encrypt(key, x, BATCH);
    UNROLL for (int i = 0; i < BATCH; i++) streams[i] = x[i] ^ vec_broadcast(seeds[i]);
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

/* `own` is the receiver's choices, or the sender's Δ. */
INLINE void extend(const aes_key *key, uint64_t first, const label *seeds, const uint8_t *own,
                   uint8_t *tiles, label *labels, ptrdiff_t count, int k, bool is_receiver) {
    const int trees = ROWS / k, group_trees = GROUP >> k;
    uint64_t delta_masks[ROWS];
    for (int row = 0; !is_receiver && row < ROWS; row++) delta_masks[row] = spread(own[row / 8] >> row % 8);
    for (ptrdiff_t at = 0; at < count / 8; at += sizeof(vec), labels += 8 * sizeof(vec)) {
        uint8_t *corrections = tiles + (at - at % TILE_ROW_BYTES) * trees + at % TILE_ROW_BYTES;
        vec counters = vec_counters(first + at / 16, 0), matrix[ROWS];
        vec choices = is_receiver ? vec_load(own + at) : (vec){0};
        for (int start = 0; start < trees; start += group_trees) {
            vec streams[GROUP];
            /* The transposition's scattered stores would otherwise wait for their cache lines. */
            UNROLL for (int i = 0; i < group_trees * k * VEC_BLOCKS; i += CACHE_LINE / 16)
                __builtin_prefetch(labels + start * k * VEC_BLOCKS + i, 1);
            UNROLL for (int i = 0; i < GROUP; i += BATCH)
                expand_batch(key, seeds + (start << k) + i, counters, streams + i);
            UNROLL for (int i = 0; i < group_trees; i++) {
                int row = (start + i) * k;
                uint8_t *correction = corrections + (start + i) * TILE_ROW_BYTES;
                vec sum = fold_tree(streams + (i << k), k, matrix + row);
                if (is_receiver)
                    vec_store(correction, sum ^ choices);
                else
                    UNROLL for (int level = 0; level < k; level++)
                        matrix[row + level] ^= vec_load(correction) & delta_masks[row + level];
            }
        }
        transpose(matrix, labels);
    }
}

FUNCTIONS(ot_choose, ot_extend, is_receiver, key, first, k, seeds, own, corrections, labels) {
    const ptrdiff_t k = a->k.number, first = a->first.number, tiles = count_of(a->labels, 16 * TILE);
    require(k == 1 || k == 2 || k == 4, "k is not 1, 2 or 4");
    const aes_key key = aes_expand(input(a->key, 1, 16));
    const label *seeds = input(a->seeds, ROWS / k << k, 16);
    label *labels = output(a->labels, tiles, 16 * TILE);
    uint8_t *corrections = output_if(is_receiver, a->corrections, tiles, ROWS / k * TILE_ROW_BYTES);
    const uint8_t *own = input(a->own, is_receiver ? tiles * TILE_ROW_BYTES : 16, 1);
    /* Each k gets a loop of its own, in which it is a constant. */
    if (k == 1) extend(&key, first, seeds, own, corrections, labels, tiles * TILE, 1, is_receiver);
    if (k == 2) extend(&key, first, seeds, own, corrections, labels, tiles * TILE, 2, is_receiver);
    if (k == 4) extend(&key, first, seeds, own, corrections, labels, tiles * TILE, 4, is_receiver);
}

/* Hashes `count` blocks, which are at most a batch, into rows that lie `stride` apart. */
INLINE void hash_batch(const aes_key *key, uint64_t first, const label *blocks, size_t count,
                       label *out, ptrdiff_t width, ptrdiff_t stride) {
    vec inner[BATCH] = {{0}}, outer[BATCH];
    memcpy(inner, blocks, 16 * count);
    aes_encrypt(key, inner, BATCH);
    for (ptrdiff_t word = 0; word < width; word++) {
        finish_hash(key, first, word, inner, outer);
        memcpy(out + word * stride, outer, 16 * count);
    }
}

FUNCTION(ot_hash, key, first, blocks, out) {
    const ptrdiff_t count = count_of(a->blocks, 16), width = count_of(a->out, 16 * count);
    const aes_key key = aes_expand(input(a->key, 1, 16));
    const label *blocks = input(a->blocks, count, 16);
    label *out = output(a->out, width, 16 * count);
    uint64_t first = a->first.number;
    ptrdiff_t at = 0;
    for (; at + BATCH_BLOCKS <= count; at += BATCH_BLOCKS)
        hash_batch(&key, first + at, blocks + at, BATCH_BLOCKS, out + at, width, count);
    if (at < count) hash_batch(&key, first + at, blocks + at, count - at, out + at, width, count);
}

#define LINE_VECS (4 / VEC_BLOCKS) /* four labels, which share their coefficients */
#define DIGITS 8                   /* the bytes of a line's coefficients */

/* Each byte of a line's coefficients names one of 256 sums to add it to, so that a line costs
 * eight additions and not 64. */
FUNCTION(ot_digest, seed, labels, out) {
    const ptrdiff_t count = count_of(a->labels, CACHE_LINE), batch = 2 * BATCH_BLOCKS;
    const aes_key key = aes_expand(input(a->seed, 1, 16));
    const loose_vec *line = input(a->labels, count, CACHE_LINE);
    loose_vec *out = output(a->out, 8 * DIGITS, CACHE_LINE);
    vec(*sums)[256][LINE_VECS] = scratch(DIGITS * 256, CACHE_LINE);
    for (ptrdiff_t at = 0; at < count; at += batch) {
        vec coefficients[BATCH], x[LINE_VECS];
        aes_counters(&key, at / 2, 0, coefficients, BATCH);
        const uint8_t *digits = (const uint8_t *)coefficients;
        for (int done = 0; done < batch && at + done < count; done++, digits += DIGITS, line += LINE_VECS) {
            __builtin_prefetch((const void *)((uintptr_t)line + 32 * CACHE_LINE));
            UNROLL for (int part = 0; part < LINE_VECS; part++) x[part] = line[part];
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
                out[(8 * i + bit) * LINE_VECS + part] = total;
            }
}
