/* Three-halves. reference/garbling.py has the paper and the same steps in NumPy. */
#include "gates.h"

/* STRIDE labels as their two halves, a word for each gate. Also an element of GF(4) for each. */
typedef struct {
    vec l, r;
} halves;

#if VEC_BLOCKS == 4
INLINE vec pick_words(vec a, vec b, vec places) {
    return (vec)_mm512_permutex2var_epi64((__m512i)a, (__m512i)places, (__m512i)b);
}
INLINE halves split(vec a, vec b) {
    const vec even = {0, 2, 4, 6, 8, 10, 12, 14};
    return (halves){pick_words(a, b, even), pick_words(a, b, even + 1)};
}
INLINE void merge(halves x, vec *out) {
    const vec alternate = {0, 8, 1, 9, 2, 10, 3, 11};
    out[0] = pick_words(x.l, x.r, alternate);
    out[1] = pick_words(x.l, x.r, alternate + 4);
}
INLINE vec load_bytes(const uint8_t *from) {
    return (vec)_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)from));
}
INLINE void store_bytes(uint8_t *to, vec x) {
    _mm_storel_epi64((__m128i *)to, _mm512_cvtepi64_epi8((__m512i)x));
}
#else
INLINE halves split(vec a, vec b) { return (halves){vec_lows(a, b), vec_highs(a, b)}; }
INLINE void merge(halves x, vec *out) {
    out[0] = vec_lows(x.l, x.r);
    out[1] = vec_highs(x.l, x.r);
}
#endif

/* With two blocks in a vector, `split` lists the gates as 0, 2, 1, 3. Only the tables undo that. */
#if VEC_BLOCKS == 2
INLINE vec table_order(vec x) { return (vec)_mm256_permute4x64_epi64((__m256i)x, 0xd8); }
/* The bits above each word's lowest byte are not cleared: nothing reads them. */
INLINE vec load_bytes(const uint8_t *from) {
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (vec)_mm256_set1_epi32(bytes) >> (vec){0, 16, 8, 24};
}
INLINE void store_bytes(uint8_t *to, vec x) {
    x <<= (vec){0, 16, 8, 24};
    const block pairs = (block){x[0], x[1]} | (block){x[2], x[3]};
    const uint32_t bytes = (uint32_t)(pairs[0] | pairs[1]);
    memcpy(to, &bytes, sizeof bytes);
}
#else
INLINE vec table_order(vec x) { return x; }
#endif

#if VEC_BLOCKS == 1
INLINE vec load_bytes(const uint8_t *from) { return (vec){from[0], from[1]}; }
INLINE void store_bytes(uint8_t *to, vec x) {
    to[0] = (uint8_t)x[0];
    to[1] = (uint8_t)x[1];
}
#endif

INLINE halves load_halves(const block *from) {
    return split(vec_load(from), vec_load(from + VEC_BLOCKS));
}

INLINE void store_halves(block *to, halves x) {
    vec labels[2];
    merge(x, labels);
    vec_store(to, labels[0]);
    vec_store(to + VEC_BLOCKS, labels[1]);
}

INLINE halves plus(halves x, halves y) { return (halves){x.l ^ y.l, x.r ^ y.r}; }
INLINE halves masked(vec mask, halves x) { return (halves){mask & x.l, mask & x.r}; }
INLINE halves omega(halves x) { return (halves){x.l ^ x.r, x.l}; }

/* (c.l + c.r·ω²)·x, where the words of c are masks. */
INLINE halves times(halves c, halves x) {
    return plus(masked(c.l, x), masked(c.r, omega(omega(x))));
}

/* Each word times x in GF(2^64), modulo x^64 + x^4 + x^3 + x + 1. */
#define DOUBLED(words) ((words) << 1 ^ (-((words) >> 63) & 0x1b))

/* Tweak 4·gate + k hashes input k of a gate, and U is linear, so the tweaks' images are sums. */
static void three_halves_start(hasher *h, block u) {
    block power[64];
    for (int bit = 0; bit < 64; bit++, u = DOUBLED(u)) power[bit] = u;
    block carried = {0};
    h->group_offset = carried;
    for (int bit = 0; bit < 32; bit++) {
        h->group_offset ^= power[32 + bit] & -(h->call >> bit & 1);
        h->carry_offset[bit] = carried ^= power[5 + bit];
    }
    for (int k = 0; k < 3; k++)
        for (int gate = 0; gate < GROUP; gate++) {
            block sum = {0};
            for (int bit = 0; bit < 5; bit++) sum ^= power[bit] & -(uint64_t)((4 * gate + k) >> bit & 1);
            h->gate_offset[k][gate] = sum;
        }
}

/* Y = X ⊕ U(tweak) for X = A, B and A ⊕ B, as two vectors each. */
INLINE void hash_inputs(const hasher *h, int first, const vec *a, const vec *b, vec *y) {
    UNROLL for (int i = 0; i < 2; i++) {
        vec x[3] = {a[i], b[i], a[i] ^ b[i]};
        UNROLL for (int k = 0; k < 3; k++)
            y[2 * k + i] = x[k] ^ vec_broadcast(h->group_offset) ^
                           vec_load(&h->gate_offset[k][first + i * VEC_BLOCKS]);
    }
}

/* Of AES(Y) ⊕ σ(Y), only the left half and the right half's lowest bit are used. */
INLINE halves sigma(halves y) { return (halves){DOUBLED(y.l), y.r >> 63}; }

INLINE void three_halves_garble(const hasher *h, const group *g, int first) {
    const vec whole_delta = vec_broadcast(h->delta);
    const halves delta = split(whole_delta, whole_delta);
    halves a = load_halves(g->left + first), b = load_halves(g->right + first);
    const vec colour_a = spread_lowest_bit(a.l), colour_b = spread_lowest_bit(b.l);
    a = plus(a, masked(colour_a, delta));
    b = plus(b, masked(colour_b, delta));

    vec whole_a[2], whole_b[2], y[12];
    halves hash[3], step[3];
    merge(a, whole_a);
    merge(b, whole_b);
    hash_inputs(h, first, whole_a, whole_b, y);
    UNROLL for (int k = 0; k < 3; k++) hash[k] = sigma(split(y[2 * k], y[2 * k + 1]));
    UNROLL for (int i = 0; i < 6; i++) y[6 + i] = y[i] ^ whole_delta;
    aes_encrypt(&h->key, y, 12);
    UNROLL for (int k = 0; k < 3; k++) {
        halves zero = split(y[2 * k], y[2 * k + 1]), one = split(y[6 + 2 * k], y[7 + 2 * k]);
        hash[k] = plus(hash[k], zero);
        step[k] = plus(plus(zero, one), sigma(delta));
    }

    const vec dice = load_bytes(g->dice + first);
    const halves c00 = {spread_lowest_bit(dice), spread_lowest_bit(dice >> 1)};
    const halves c01 = {c00.l ^ colour_a ^ colour_b, c00.r ^ ~colour_a};
    const halves c10 = {c00.l ^ ~colour_b, c00.r ^ colour_a ^ colour_b};
    const halves t = plus(omega(a), b), row00 = times(c00, t);
    const halves to10 = plus(plus(times(c10, plus(t, omega(delta))), row00), masked(colour_b, delta));
    const halves to01 = plus(plus(times(c01, plus(t, delta)), row00), masked(colour_a, delta));

    vec_store(g->plane[0] + 8 * first, table_order(step[0].l ^ to10.l ^ to10.r ^ b.l ^ delta.r));
    vec_store(g->plane[1] + 8 * first, table_order(step[1].l ^ to01.l ^ to01.r ^ a.r ^ delta.l));
    vec_store(g->plane[2] + 8 * first, table_order(step[2].l ^ to10.r ^ delta.r));
    store_bytes(g->control + first,
                ((hash[0].r ^ hash[2].r ^ c00.l) & 1) | ((hash[1].r ^ hash[2].r ^ c00.r) & 1) << 1 |
                    ((step[0].r ^ ~colour_a) & 1) << 2 | ((step[1].r ^ ~colour_b) & 1) << 3 |
                    ((step[2].r ^ colour_a ^ colour_b) & 1) << 4);
    halves result = {hash[0].l ^ hash[2].l ^ b.l, hash[1].l ^ hash[2].l ^ a.r};
    store_halves(g->result + first, plus(plus(result, row00), masked(colour_a & colour_b, delta)));
}

INLINE void three_halves_evaluate(const hasher *h, const group *g, int first) {
    vec whole_a[2], whole_b[2], y[6];
    UNROLL for (int i = 0; i < 2; i++) {
        whole_a[i] = vec_load(g->left + first + i * VEC_BLOCKS);
        whole_b[i] = vec_load(g->right + first + i * VEC_BLOCKS);
    }
    halves hash[3];
    hash_inputs(h, first, whole_a, whole_b, y);
    UNROLL for (int k = 0; k < 3; k++) hash[k] = sigma(split(y[2 * k], y[2 * k + 1]));
    aes_encrypt(&h->key, y, 6);

    const halves a = split(whole_a[0], whole_a[1]), b = split(whole_b[0], whole_b[1]);
    const vec colour[3] = {spread_lowest_bit(a.l), spread_lowest_bit(b.l), spread_lowest_bit(a.l ^ b.l)};
    const vec control = load_bytes(g->control + first);
    UNROLL for (int k = 0; k < 3; k++) {
        halves row = {table_order(vec_load(g->plane[k] + 8 * first)), control >> (2 + k)};
        hash[k] = plus(plus(hash[k], split(y[2 * k], y[2 * k + 1])), masked(colour[k], row));
    }
    const halves c = {spread_lowest_bit(control ^ hash[0].r ^ hash[2].r),
                      spread_lowest_bit(control >> 1 ^ hash[1].r ^ hash[2].r)};
    halves result = {hash[0].l ^ hash[2].l ^ (~colour[0] & b.l),
                     hash[1].l ^ hash[2].l ^ (~colour[1] & a.r)};
    store_halves(g->result + first, plus(result, times(c, plus(omega(a), b))));
}

/* Eight gates' control bits, five in a byte each, to five bytes and back. */
static void pack_control(const uint8_t *control, uint8_t *packed, size_t gates) {
    for (size_t done = 0; done < gates; done += 8, packed += 5) {
        uint64_t x;
        memcpy(&x, control + done, 8);
        if (gates - done < 8) x &= (1ull << 8 * (gates - done)) - 1;
        x = (x & 0x001f001f001f001f) | (x & 0x1f001f001f001f00) >> 3;
        x = (x & 0x000003ff000003ff) | (x & 0x03ff000003ff0000) >> 6;
        x = (x & 0x00000000000fffff) | (x & 0x000fffff00000000) >> 12;
        memcpy(packed, &x, 5);
    }
}

static void unpack_control(const uint8_t *packed, uint8_t *control, size_t gates) {
    for (size_t done = 0; done < gates; done += 8, packed += 5) {
        uint32_t low;
        memcpy(&low, packed, 4);
        uint64_t x = low | (uint64_t)packed[4] << 32;
        x = (x & 0x00000000000fffff) | (x << 12 & 0x000fffff00000000);
        x = (x & 0x000003ff000003ff) | (x << 6 & 0x03ff000003ff0000);
        x = (x & 0x001f001f001f001f) | (x << 3 & 0x1f001f001f001f00);
        memcpy(control + done, &x, 8);
    }
}
