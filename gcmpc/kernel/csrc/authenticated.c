/* Authenticated garbling: triples and gates. reference/authenticated.py defines them. */
#include "buffers.h"
#include "vec.h"

#define BATCH 8  /* vectors in the AES pipeline */
#define GROUP 32 /* triples or gates that are hashed together */
#define TABLE_BYTES 33

typedef uint64_t word __attribute__((aligned(1), may_alias));
typedef block label __attribute__((aligned(1), may_alias));
typedef uint64_t share __attribute__((vector_size(32), aligned(1), may_alias)); /* MAC, key */

INLINE uint64_t spread(uint64_t bit) { return -(bit & 1); }

/* Hashes at least the first `count` blocks of a group in place. */
static void hash_group(const aes_key *key, block *x, int count, uint64_t first, uint64_t high) {
    for (int at = 0; at < count; at += BATCH * VEC_BLOCKS) {
        vec inner[BATCH], outer[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) inner[i] = vec_load(x + at + i * VEC_BLOCKS);
        aes_encrypt(key, inner, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++)
            outer[i] = inner[i] ^ vec_counters(first + at + i * VEC_BLOCKS, high);
        aes_encrypt(key, outer, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) vec_store(x + at + i * VEC_BLOCKS, outer[i] ^ inner[i]);
    }
}

/* The MACs, or the keys, of some triples. */
typedef struct {
    label *x, *y, *z;
} triples;

#define TRIPLE_BYTES (3 * 16)

INLINE triples triples_from(const Py_buffer *buffer, Py_ssize_t first) {
    label *x = (label *)buffer->buf + first;
    const Py_ssize_t count = buffer->len / TRIPLE_BYTES;
    return (triples){x, x + count, x + 2 * count};
}

static bool has_triples(const Py_buffer *macs, const Py_buffer *keys, Py_ssize_t first, Py_ssize_t count) {
    const Py_ssize_t total = macs->len / TRIPLE_BYTES;
    return has_size(macs, total, TRIPLE_BYTES, "macs") && has_size(keys, total, TRIPLE_BYTES, "keys") &&
           require(first >= 0 && first <= total - count, "the triples are out of range");
}

static void offer(const aes_key *key, uint64_t tweak, int side, block delta, triples mac,
                  triples keys, Py_ssize_t total, word *offers, word *sums, uint8_t *firsts) {
    const uint64_t offset = delta[0] & ~(uint64_t)1;
    block h[3][GROUP] = {{{0}}};
    for (Py_ssize_t at = 0; at < total; at += GROUP) {
        const int count = total - at < GROUP ? total - at : GROUP;
        for (int i = 0; i < count; i++)
            h[0][i] = keys.x[at + i], h[1][i] = keys.x[at + i] ^ delta, h[2][i] = mac.x[at + i];
        hash_group(key, h[0], count, tweak + at, side);
        hash_group(key, h[1], count, tweak + at, side);
        hash_group(key, h[2], count, tweak + at, !side);
        for (Py_ssize_t i = 0, n = at; i < count; i++, n++) {
            const uint64_t x = mac.x[n][0], y = mac.y[n][0], z = mac.z[n][0];
            const uint64_t scaled_y = y ^ keys.y[n][0] ^ (offset & spread(y));
            const uint64_t scaled_z = z ^ keys.z[n][0] ^ (offset & spread(z));
            offers[n] = h[0][i][0] ^ h[1][i][0] ^ scaled_y;
            sums[n] = h[0][i][0] ^ h[2][i][0] ^ (scaled_y & spread(x)) ^ scaled_z;
            firsts[n] = x & 1;
        }
    }
}

FUNCTION(offer_triples) {
    BUFFER key = {0}, delta = {0}, macs = {0}, keys = {0}, offers = {0}, sums = {0}, firsts = {0};
    Py_ssize_t first;
    unsigned long long tweak;
    int side;
    if (!PyArg_ParseTuple(args, "y*Kpy*y*y*nw*w*w*", &key, &tweak, &side, &delta, &macs, &keys,
                          &first, &offers, &sums, &firsts))
        return NULL;
    const Py_ssize_t count = firsts.len;
    bool valid = has_size(&key, 1, 16, "key") && has_size(&delta, 1, 16, "delta") &&
                 has_size(&offers, count, 8, "offers") && has_size(&sums, count, 8, "sums") &&
                 has_triples(&macs, &keys, first, count);
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const aes_key schedule = aes_expand(key.buf);
    offer(&schedule, tweak, side, block_load(delta.buf), triples_from(&macs, first),
          triples_from(&keys, first), count, offers.buf, sums.buf, firsts.buf);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(merge_triples) {
    BUFFER into = {0}, others = {0}, differences = {0};
    Py_ssize_t shift;
    if (!PyArg_ParseTuple(args, "w*y*ny*", &into, &others, &shift, &differences)) return NULL;
    const Py_ssize_t count = differences.len;
    bool valid = has_size(&into, count, TRIPLE_BYTES, "into") &&
                 has_size(&others, count, TRIPLE_BYTES, "others") &&
                 require(shift >= 0 && shift < count, "the shift is out of range");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const triples kept = triples_from(&into, 0), other = triples_from(&others, 0);
    const uint8_t *differs = differences.buf;
    for (Py_ssize_t i = 0, j = shift; i < count; i++, j = j + 1 < count ? j + 1 : 0) {
        const block x = other.x[j];
        kept.x[i] ^= x;
        kept.z[i] ^= other.z[j] ^ (x & spread(differs[i]));
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

typedef struct {
    aes_key key;
    uint64_t tweak;
    block delta;
    triples mac, keys;
    const label *masks;
    label *rows;
    uint8_t *bits;
    word *operands, *proofs;
} job;

/* AND gates that do not need each other. All are read before any is written. */
typedef struct {
    label *left[GROUP], *right[GROUP], *result[GROUP]; /* each a MAC, and then a key */
    block h[4][GROUP];
    Py_ssize_t first;
    int count;
} group;

INLINE void garble_group(const job *j, group *g) {
    const block delta = j->delta;
    const int count = g->count;
    block p_zero[GROUP];
    for (Py_ssize_t i = 0, n = g->first; i < count; i++, n++) {
        const uint64_t p_mac = g->left[i][0][0] ^ j->mac.x[n][0], q_mac = g->right[i][0][0] ^ j->mac.y[n][0];
        const block p_key = g->left[i][1] ^ j->keys.x[n], q_key = g->right[i][1] ^ j->keys.y[n];
        const block p = p_key ^ (delta & spread(p_mac)), q = q_key ^ (delta & spread(q_mac));
        g->h[0][i] = p_zero[i] = p, g->h[1][i] = p ^ delta, g->h[2][i] = q, g->h[3][i] = q ^ delta;
        j->operands[2 * n] = p_key[0], j->operands[2 * n + 1] = q_key[0];
        j->proofs[3 * n] = p_mac, j->proofs[3 * n + 1] = q_mac;
    }
    UNROLL for (int k = 0; k < 4; k++) hash_group(&j->key, g->h[k], count, j->tweak + g->first, k / 2);
    for (Py_ssize_t i = 0, n = g->first; i < count; i++, n++) {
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
    for (Py_ssize_t i = 0, n = g->first; i < count; i++, n++) {
        const block p = g->left[i][0] ^ j->mac.x[n], q = g->right[i][0] ^ j->mac.y[n];
        g->h[0][i] = g->h[2][i] = p, g->h[1][i] = q;
        j->operands[2 * n] = p[0], j->operands[2 * n + 1] = q[0];
        j->proofs[3 * n] = g->left[i][1][0] ^ j->keys.x[n][0] ^ (delta & spread(j->bits[n]));
        j->proofs[3 * n + 1] = g->right[i][1][0] ^ j->keys.y[n][0] ^ (delta & spread(j->bits[n] >> 1));
    }
    UNROLL for (int k = 0; k < 2; k++) hash_group(&j->key, g->h[k], count, j->tweak + g->first, k);
    for (Py_ssize_t i = 0, n = g->first; i < count; i++, n++) {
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

INLINE void finish_group(const job *j, group *g, bool garbling) {
    if (g->count) garbling ? garble_group(j, g) : evaluate_group(j, g);
    g->first += g->count, g->count = 0;
}

typedef struct __attribute__((packed, may_alias)) {
    uint32_t left, right, result, layer;
} gate;

INLINE void run_gates(const job *j, const gate *gates, Py_ssize_t count, share *slots, size_t lanes,
                      bool garbling) {
    group g = {0};
    for (Py_ssize_t at = 0; at < count; at++) {
        const gate now = gates[at];
        share *left = slots + now.left * lanes, *right = slots + now.right * lanes;
        share *result = slots + now.result * lanes;
        if (!now.layer) {
            for (size_t lane = 0; lane < lanes; lane++) result[lane] = left[lane] ^ right[lane];
            continue;
        }
        const bool ends_layer = at + 1 == count || gates[at + 1].layer != now.layer;
        for (size_t lane = 0; lane < lanes; lane++) {
            g.left[g.count] = (label *)(left + lane), g.right[g.count] = (label *)(right + lane);
            g.result[g.count++] = (label *)(result + lane);
            if (g.count == GROUP || (ends_layer && lane + 1 == lanes)) finish_group(j, &g, garbling);
        }
    }
}

static bool fits(const gate *gates, Py_ssize_t count, Py_ssize_t slots, Py_ssize_t lanes, Py_ssize_t ands) {
    bool inside = true;
    Py_ssize_t found = 0;
    for (const gate *g = gates; g < gates + count; g++) {
        inside &= (g->left < slots) & (g->right < slots) & (g->result < slots);
        found += g->layer != 0;
    }
    return require(inside, "a slot is out of range") &&
           require(ands % lanes == 0 && ands / lanes == found, "the tables do not fit the gates");
}

INLINE PyObject *run_shares(PyObject *args, bool garbling) {
    BUFFER key = {0}, delta = {0}, gates = {0}, slots = {0}, macs = {0};
    BUFFER keys = {0}, masks = {0}, tables = {0}, operands = {0}, proofs = {0};
    Py_ssize_t lanes, first;
    unsigned long long tweak;
    if (!PyArg_ParseTuple(args, garbling ? "y*Ky*y*w*ny*y*ny*w*w*w*" : "y*Ky*y*w*ny*y*ny*y*w*w*", &key,
                          &tweak, &delta, &gates, &slots, &lanes, &macs, &keys, &first, &masks,
                          &tables, &operands, &proofs))
        return NULL;
    const Py_ssize_t ands = tables.len / TABLE_BYTES, count = gates.len / sizeof(gate);
    const Py_ssize_t shares = slots.len / sizeof(share);
    bool valid = has_size(&key, 1, 16, "key") && has_size(&delta, 1, 16, "delta") &&
                 has_size(&gates, count, sizeof(gate), "gates") &&
                 has_size(&slots, shares, sizeof(share), "slots") &&
                 has_size(&tables, ands, TABLE_BYTES, "tables") && has_size(&masks, ands, 16, "masks") &&
                 has_size(&operands, ands, 16, "operands") && has_size(&proofs, ands, 24, "proofs") &&
                 has_triples(&macs, &keys, first, ands) &&
                 require(lanes > 0 && shares % lanes == 0, "the lanes do not fit the slots") &&
                 fits(gates.buf, count, shares / lanes, lanes, ands);
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    job j = {.tweak = tweak, .delta = block_load(delta.buf), .mac = triples_from(&macs, first),
             .keys = triples_from(&keys, first), .masks = masks.buf, .rows = tables.buf,
             .bits = (uint8_t *)tables.buf + 32 * ands, .operands = operands.buf, .proofs = proofs.buf,
             .key = aes_expand(key.buf)};
    run_gates(&j, gates.buf, count, slots.buf, lanes, garbling);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(garble_shares) { return run_shares(args, true); }
FUNCTION(evaluate_shares) { return run_shares(args, false); }

FUNCTION(select_rows) {
    BUFFER macs = {0}, opened = {0}, proofs = {0};
    if (!PyArg_ParseTuple(args, "y*y*w*", &macs, &opened, &proofs)) return NULL;
    const Py_ssize_t count = macs.len / TRIPLE_BYTES;
    bool valid = has_size(&macs, count, TRIPLE_BYTES, "macs") && has_size(&opened, count, 2, "opened") &&
                 has_size(&proofs, count, 24, "proofs");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const triples mac = triples_from(&macs, 0);
    const uint8_t *bits = opened.buf;
    word *proof = proofs.buf;
    for (Py_ssize_t n = 0; n < count; n++, bits += 2, proof += 3)
        proof[2] ^= (mac.y[n][0] & spread(bits[0] ^ proof[0])) ^ (mac.x[n][0] & spread(bits[1] ^ proof[1]));
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
