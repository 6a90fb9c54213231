/* Authenticated garbling: triples and gates. reference/authenticated.py defines them. */
#include "arguments.h"

#define GROUP 32 /* triples or gates that are hashed together */
#define TABLE_BYTES 33
#define TRIPLE_BYTES (3 * 16)

typedef uint64_t share __attribute__((vector_size(32), aligned(1), may_alias)); /* MAC, key */

/* Hashes at least the first `count` blocks of a group in place. */
static void hash_group(const aes_key *key, block *x, int count, uint64_t first, uint64_t high) {
    for (int at = 0; at < count; at += BATCH_BLOCKS) {
        vec inner[BATCH], outer[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) inner[i] = vec_load(x + at + i * VEC_BLOCKS);
        aes_encrypt(key, inner, BATCH);
        finish_hash(key, first + at, high, inner, outer);
        UNROLL for (int i = 0; i < BATCH; i++) vec_store(x + at + i * VEC_BLOCKS, outer[i]);
    }
}

/* The MACs, or the keys, of some triples. */
typedef struct {
    label *x, *y, *z;
} triples;

/* Those from `first` on, of which there must be `count`. */
INLINE triples checked_triples(argument array, int64_t first, ptrdiff_t count, bool writes) {
    const ptrdiff_t total = count_of(array, TRIPLE_BYTES);
    label *x = output_if(writes, array, total, TRIPLE_BYTES);
    require(first >= 0 && first <= total - count, "the triples are out of range");
    return (triples){x + first, x + total + first, x + 2 * total + first};
}

FUNCTION(offer_triples, key, tweak, side, delta, macs, keys, first, offers, sums, firsts) {
    const ptrdiff_t total = count_of(a->firsts, 1);
    const aes_key key = aes_expand(input(a->key, 1, 16));
    const block delta = input_block(a->delta);
    word64 *offers = output(a->offers, total, 8), *sums = output(a->sums, total, 8);
    uint8_t *firsts = output(a->firsts, total, 1);
    const triples mac = checked_triples(a->macs, a->first.number, total, false);
    const triples keys = checked_triples(a->keys, a->first.number, total, false);
    const uint64_t tweak = a->tweak.number, side = a->side.number != 0, offset = delta[0] & ~(uint64_t)1;
    block h[3][GROUP] = {{{0}}};
    for (ptrdiff_t at = 0; at < total; at += GROUP) {
        const int count = total - at < GROUP ? total - at : GROUP;
        for (int i = 0; i < count; i++)
            h[0][i] = keys.x[at + i], h[1][i] = keys.x[at + i] ^ delta, h[2][i] = mac.x[at + i];
        hash_group(&key, h[0], count, tweak + at, side);
        hash_group(&key, h[1], count, tweak + at, side);
        hash_group(&key, h[2], count, tweak + at, !side);
        for (ptrdiff_t i = 0, n = at; i < count; i++, n++) {
            const uint64_t x = mac.x[n][0], y = mac.y[n][0], z = mac.z[n][0];
            const uint64_t scaled_y = y ^ keys.y[n][0] ^ (offset & spread(y));
            const uint64_t scaled_z = z ^ keys.z[n][0] ^ (offset & spread(z));
            offers[n] = h[0][i][0] ^ h[1][i][0] ^ scaled_y;
            sums[n] = h[0][i][0] ^ h[2][i][0] ^ (scaled_y & spread(x)) ^ scaled_z;
            firsts[n] = x & 1;
        }
    }
}

FUNCTION(merge_triples, into, others, shift, differences) {
    const ptrdiff_t count = count_of(a->into, TRIPLE_BYTES), shift = a->shift.number;
    const triples kept = checked_triples(a->into, 0, count, true);
    const triples other = checked_triples(a->others, 0, count, false);
    const uint8_t *differs = input(a->differences, count, 1);
    require(shift >= 0 && shift < count, "the shift is out of range");
    for (ptrdiff_t i = 0, j = shift; i < count; i++, j = j + 1 < count ? j + 1 : 0) {
        const block x = other.x[j];
        kept.x[i] ^= x;
        kept.z[i] ^= other.z[j] ^ (x & spread(differs[i]));
    }
}

typedef struct {
    aes_key key;
    uint64_t tweak;
    block delta;
    triples mac, keys;
    const label *masks;
    label *rows;
    uint8_t *bits;
    word64 *operands, *proofs;
} job;

/* AND gates that do not need each other. All are read before any is written. */
typedef struct {
    label *left[GROUP], *right[GROUP], *result[GROUP]; /* each a MAC, and then a key */
    block h[4][GROUP];
    ptrdiff_t first;
    int count;
} group;

INLINE void garble_group(const job *j, group *g) {
    const block delta = j->delta;
    const int count = g->count;
    block p_zero[GROUP];
    for (ptrdiff_t i = 0, n = g->first; i < count; i++, n++) {
        const uint64_t p_mac = g->left[i][0][0] ^ j->mac.x[n][0], q_mac = g->right[i][0][0] ^ j->mac.y[n][0];
        const block p_key = g->left[i][1] ^ j->keys.x[n], q_key = g->right[i][1] ^ j->keys.y[n];
        const block p = p_key ^ (delta & spread(p_mac)), q = q_key ^ (delta & spread(q_mac));
        g->h[0][i] = p_zero[i] = p, g->h[1][i] = p ^ delta, g->h[2][i] = q, g->h[3][i] = q ^ delta;
        j->operands[2 * n] = p_key[0], j->operands[2 * n + 1] = q_key[0];
        j->proofs[3 * n] = p_mac, j->proofs[3 * n + 1] = q_mac;
    }
    UNROLL for (int k = 0; k < 4; k++) hash_group(&j->key, g->h[k], count, j->tweak + g->first, k / 2);
    for (ptrdiff_t i = 0, n = g->first; i < count; i++, n++) {
        const uint64_t own = j->mac.z[n][0] ^ j->masks[n][0];
        const block key = g->h[0][i] ^ g->h[2][i] ^ j->keys.z[n] ^ (delta & spread(own));
        j->rows[2 * n] = g->h[0][i] ^ g->h[1][i] ^ j->keys.y[n] ^ (delta & spread(j->mac.y[n][0]));
        j->rows[2 * n + 1] = g->h[2][i] ^ g->h[3][i] ^ j->keys.x[n] ^ (delta & spread(j->mac.x[n][0])) ^ p_zero[i];
        j->bits[n] = (j->proofs[3 * n] & 1) | (j->proofs[3 * n + 1] & 1) << 1 | (key[0] & 1) << 2;
        j->proofs[3 * n + 2] = own;
        g->result[i][0] = j->masks[n], g->result[i][1] = key & ~(block){1, 0};
    }
}

INLINE void evaluate_group(const job *j, group *g) {
    const uint64_t delta = j->delta[0];
    const int count = g->count;
    for (ptrdiff_t i = 0, n = g->first; i < count; i++, n++) {
        const block p = g->left[i][0] ^ j->mac.x[n], q = g->right[i][0] ^ j->mac.y[n];
        g->h[0][i] = g->h[2][i] = p, g->h[1][i] = q;
        j->operands[2 * n] = p[0], j->operands[2 * n + 1] = q[0];
        j->proofs[3 * n] = g->left[i][1][0] ^ j->keys.x[n][0] ^ (delta & spread(j->bits[n]));
        j->proofs[3 * n + 1] = g->right[i][1][0] ^ j->keys.y[n][0] ^ (delta & spread(j->bits[n] >> 1));
    }
    UNROLL for (int k = 0; k < 2; k++) hash_group(&j->key, g->h[k], count, j->tweak + g->first, k);
    for (ptrdiff_t i = 0, n = g->first; i < count; i++, n++) {
        const uint64_t bits = j->bits[n];
        const uint64_t p = spread(j->operands[2 * n] ^ bits), q = spread(j->operands[2 * n + 1] ^ bits >> 1);
        const block garbled = g->h[0][i] ^ g->h[1][i] ^ (j->rows[2 * n] & p) ^
                              ((j->rows[2 * n + 1] ^ g->h[2][i]) & q) ^ (block){bits >> 2 & 1, 0};
        const uint64_t row_key = j->keys.z[n][0] ^ j->masks[n][0] ^ (j->keys.y[n][0] & p) ^ (j->keys.x[n][0] & q);
        j->proofs[3 * n + 2] = row_key ^ (delta & spread(garbled[0] ^ (p & q)));
        g->result[i][0] = garbled ^ j->mac.z[n] ^ (j->mac.y[n] & p) ^ (j->mac.x[n] & q);
        g->result[i][1] = j->masks[n];
    }
}

typedef struct __attribute__((packed, may_alias)) {
    uint32_t left, right, result, layer;
} gate;

static void check_gates(const gate *gates, ptrdiff_t count, ptrdiff_t slots, ptrdiff_t lanes, ptrdiff_t ands) {
    bool inside = true;
    ptrdiff_t found = 0;
    for (const gate *g = gates; g < gates + count; g++) {
        inside &= (g->left < slots) & (g->right < slots) & (g->result < slots);
        found += g->layer != 0;
    }
    require(inside, "a slot is out of range");
    require(ands % lanes == 0 && ands / lanes == found, "the tables do not fit the gates");
}

FUNCTIONS(garble_shares, evaluate_shares, garbling, key, tweak, delta, gates, slots, lanes, macs, keys,
          first, masks, tables, operands, proofs) {
    const ptrdiff_t ands = count_of(a->tables, TABLE_BYTES), count = count_of(a->gates, sizeof(gate));
    const ptrdiff_t shares = count_of(a->slots, sizeof(share)), lanes = a->lanes.number;
    const gate *gates = input(a->gates, count, sizeof(gate));
    share *slots = output(a->slots, shares, sizeof(share));
    label *rows = output_if(garbling, a->tables, ands, TABLE_BYTES);
    const job j = {.key = aes_expand(input(a->key, 1, 16)), .tweak = a->tweak.number,
                   .delta = input_block(a->delta), .masks = input(a->masks, ands, 16),
                   .mac = checked_triples(a->macs, a->first.number, ands, false),
                   .keys = checked_triples(a->keys, a->first.number, ands, false),
                   .rows = rows, .bits = (uint8_t *)(rows + 2 * ands),
                   .operands = output(a->operands, ands, 16), .proofs = output(a->proofs, ands, 24)};
    require(lanes > 0 && shares % lanes == 0, "the lanes do not fit the slots");
    check_gates(gates, count, shares / lanes, lanes, ands);

    group g = {0};
    for (ptrdiff_t at = 0; at < count; at++) {
        const gate now = gates[at];
        share *left = slots + now.left * lanes, *right = slots + now.right * lanes;
        share *result = slots + now.result * lanes;
        if (!now.layer) {
            for (ptrdiff_t lane = 0; lane < lanes; lane++) result[lane] = left[lane] ^ right[lane];
            continue;
        }
        const bool ends_layer = at + 1 == count || gates[at + 1].layer != now.layer;
        for (ptrdiff_t lane = 0; lane < lanes; lane++) {
            g.left[g.count] = (label *)(left + lane), g.right[g.count] = (label *)(right + lane);
            g.result[g.count++] = (label *)(result + lane);
            if (g.count < GROUP && !(ends_layer && lane + 1 == lanes)) continue;
            garbling ? garble_group(&j, &g) : evaluate_group(&j, &g);
            g.first += g.count, g.count = 0;
        }
    }
}
