/* A vector of 128-bit blocks, and AES on it: all that differs between the instruction sets.
 *
 * The loops are compiled once for each set. `block` and `vec` are vectors of 64-bit words, so
 * ^, &, + and shifts work on them directly. Word 0 of a block is its first eight bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The wire format is little-endian"
#endif

/* `X86` is an intrinsic of two operands, at the width of a `vec`. */
#if defined(KERNEL_VAES)
#define VEC_BLOCKS 4
#define X86(name, a, b) ((vec)_mm512_##name((__m512i)(a), (__m512i)(b)))
#elif defined(KERNEL_VAES256)
#define VEC_BLOCKS 2
#define X86(name, a, b) ((vec)_mm256_##name((__m256i)(a), (__m256i)(b)))
#else
#define VEC_BLOCKS 1
#define X86(name, a, b) ((vec)_mm_##name((__m128i)(a), (__m128i)(b)))
#endif

#define BATCH 8 /* vectors in the AES pipeline */
#define BATCH_BLOCKS (BATCH * VEC_BLOCKS)
#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

typedef uint64_t block __attribute__((vector_size(16)));
typedef uint64_t vec __attribute__((vector_size(16 * VEC_BLOCKS)));
/* Python's arrays have any alignment. */
typedef vec loose_vec __attribute__((aligned(1), may_alias));
typedef block label __attribute__((aligned(1), may_alias));
typedef uint64_t word64 __attribute__((aligned(1), may_alias));
typedef uint32_t word32 __attribute__((aligned(1)));
typedef uint16_t word16 __attribute__((aligned(1), may_alias));

#ifdef KERNEL_ARM
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

/* `vec_join` joins blocks in registers. A wide load of narrow stores would wait for the cache. */
#if defined(KERNEL_VAES)
INLINE vec vec_broadcast(block x) { return (vec)_mm512_broadcast_i32x4((__m128i)x); }
INLINE vec vec_swap_words(vec x) { return (vec)_mm512_shuffle_epi32((__m512i)x, _MM_PERM_BADC); }
INLINE vec vec_join(const block *x) {
    const __m256i low = _mm256_set_m128i((__m128i)x[1], (__m128i)x[0]);
    const __m256i high = _mm256_set_m128i((__m128i)x[3], (__m128i)x[2]);
    return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}
#elif defined(KERNEL_VAES256)
INLINE vec vec_broadcast(block x) { return (vec)_mm256_broadcastsi128_si256((__m128i)x); }
INLINE vec vec_swap_words(vec x) { return (vec)_mm256_shuffle_epi32((__m256i)x, 0x4e); }
INLINE vec vec_join(const block *x) { return (vec)_mm256_set_m128i((__m128i)x[1], (__m128i)x[0]); }
#else
INLINE vec vec_broadcast(block x) { return x; }
INLINE vec vec_swap_words(vec x) { return (vec){x[1], x[0]}; }
INLINE vec vec_join(const block *x) { return x[0]; }
#endif

/* `vec_lows` and `vec_highs` pair word 0, or word 1, of each block of a with that of b. */
#if VEC_BLOCKS > 1
INLINE vec vec_lows(vec a, vec b) { return X86(unpacklo_epi64, a, b); }
INLINE vec vec_highs(vec a, vec b) { return X86(unpackhi_epi64, a, b); }
INLINE vec aes_round(vec x, vec key) { return X86(aesenc_epi128, x, key); }
INLINE vec aes_last_round(vec x, vec key) { return X86(aesenclast_epi128, x, key); }
#else
INLINE vec vec_lows(vec a, vec b) { return (vec){a[0], b[0]}; }
INLINE vec vec_highs(vec a, vec b) { return (vec){a[1], b[1]}; }
#endif

#if defined(KERNEL_AESNI)
INLINE vec aes_round(vec x, vec key) { return X86(aesenc_si128, x, key); }
INLINE vec aes_last_round(vec x, vec key) { return X86(aesenclast_si128, x, key); }
#endif

INLINE block block_load(const void *from) { return *(const label *)from; }
INLINE vec vec_load(const void *from) { return *(const loose_vec *)from; }
INLINE void vec_store(void *to, vec x) { *(loose_vec *)to = x; }

/* All ones if the lowest bit is set. */
INLINE uint64_t spread(uint64_t bit) { return -(bit & 1); }

/* The blocks (first, high), (first + 1, high) and so on. */
INLINE vec vec_counters(uint64_t first, uint64_t high) {
    vec steps = {0};
    UNROLL for (int i = 0; i < VEC_BLOCKS; i++) steps[2 * i] = (uint64_t)i;
    return vec_broadcast((block){first, high}) + steps;
}

typedef struct {
    block round[11];
} aes_key;

/* With four equal columns ShiftRows does nothing, so a last round is the S-box alone. */
INLINE uint32_t aes_sub_word(uint32_t word) {
#ifdef KERNEL_ARM
    uint8x16_t columns = vreinterpretq_u8_u32(vdupq_n_u32(word));
    return vgetq_lane_u32(vreinterpretq_u32_u8(vaeseq_u8(columns, vdupq_n_u8(0))), 0);
#else
    __m128i columns = _mm_set1_epi32((int)word);
    return (uint32_t)_mm_cvtsi128_si32(_mm_aesenclast_si128(columns, _mm_setzero_si128()));
#endif
}

/* The AES-128 key schedule of FIPS 197, section 5.2. */
static inline aes_key aes_expand(const void *bytes) {
    static const uint8_t constants[10] = {1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36};
    union { uint32_t words[44]; aes_key key; } schedule;
    uint32_t *words = memcpy(schedule.words, bytes, 16);
    for (int i = 4; i < 44; i++) {
        uint32_t last = words[i - 1];
        if (i % 4 == 0) last = aes_sub_word(last >> 8 | last << 24) ^ constants[i / 4 - 1];
        words[i] = words[i - 4] ^ last;
    }
    return schedule.key;
}

/* Encrypts `count` vectors in place, round by round. A constant count of 4 to 8 fills the
 * pipeline and stays in registers. */
INLINE void aes_encrypt(const aes_key *key, vec *x, int count) {
#ifdef KERNEL_ARM
    UNROLL for (int round = 0; round < 9; round++)
        UNROLL for (int i = 0; i < count; i++)
            x[i] = (vec)vaesmcq_u8(vaeseq_u8((uint8x16_t)x[i], (uint8x16_t)key->round[round]));
    UNROLL for (int i = 0; i < count; i++)
        x[i] = (vec)vaeseq_u8((uint8x16_t)x[i], (uint8x16_t)key->round[9]) ^ key->round[10];
#else
    UNROLL for (int i = 0; i < count; i++) x[i] ^= vec_broadcast(key->round[0]);
    UNROLL for (int round = 1; round < 10; round++)
        UNROLL for (int i = 0; i < count; i++)
            x[i] = aes_round(x[i], vec_broadcast(key->round[round]));
    UNROLL for (int i = 0; i < count; i++)
        x[i] = aes_last_round(x[i], vec_broadcast(key->round[10]));
#endif
}

/* Counter mode: `count` vectors of the encryptions of (first, high), (first + 1, high) and so on. */
INLINE void aes_counters(const aes_key *key, uint64_t first, uint64_t high, vec *x, int count) {
    UNROLL for (int i = 0; i < count; i++) x[i] = vec_counters(first + i * VEC_BLOCKS, high);
    aes_encrypt(key, x, count);
}

/* The key that is the encryption under `seed` of the block (low, high). */
static __attribute__((noinline, unused)) aes_key derived_key(const void *seed, uint64_t low, uint64_t high) {
    const aes_key key = aes_expand(seed);
    vec bytes;
    aes_counters(&key, low, high, &bytes, 1);
    return aes_expand(&bytes);
}

/* The hash π(π(x) ⊕ tweak) ⊕ π(x) of a batch, from its π(x). The tweaks count up from (first, high). */
INLINE void finish_hash(const aes_key *key, uint64_t first, uint64_t high, const vec *inner, vec *out) {
    UNROLL for (int i = 0; i < BATCH; i++) out[i] = inner[i] ^ vec_counters(first + i * VEC_BLOCKS, high);
    aes_encrypt(key, out, BATCH);
    UNROLL for (int i = 0; i < BATCH; i++) out[i] ^= inner[i];
}
