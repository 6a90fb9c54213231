/* Half-gates. reference/garbling.py has the papers and the same steps in NumPy. */
#include "gates.h"

/* π(π(x) ⊕ tweak) ⊕ π(x), in place. The inputs alternate in pairs between left and right wires. */
INLINE void tweakable_hash(const hasher *h, int first, vec *x, int count) {
    vec once[8];
    aes_encrypt(&h->key, x, count);
    UNROLL for (int i = 0; i < count; i++) {
        uint64_t tweak = (2 * h->groups + (i >> 1 & 1)) * GROUP + first + (i & 1) * VEC_BLOCKS;
        once[i] = x[i];
        x[i] ^= vec_counters(tweak, h->call);
    }
    aes_encrypt(&h->key, x, count);
    UNROLL for (int i = 0; i < count; i++) x[i] ^= once[i];
}

INLINE vec colour_mask(vec label) { return spread_lowest_bit(vec_lows(label, label)); }

INLINE void half_gates_garble(const hasher *h, const group *g, int first) {
    const vec delta = vec_broadcast(h->delta);
    vec x[8];
    UNROLL for (int i = 0; i < 2; i++) {
        x[i] = vec_load(g->left + first + i * VEC_BLOCKS);
        x[2 + i] = vec_load(g->right + first + i * VEC_BLOCKS);
        x[4 + i] = x[i] ^ delta;
        x[6 + i] = x[2 + i] ^ delta;
    }
    tweakable_hash(h, first, x, 8);
    UNROLL for (int i = 0; i < 2; i++) {
        int at = first + i * VEC_BLOCKS;
        vec a = vec_load(g->left + at), b = vec_load(g->right + at);
        vec garbler_half = x[i] ^ x[4 + i] ^ (colour_mask(b) & delta);
        vec difference = x[2 + i] ^ x[6 + i];
        vec_store(g->plane[0] + 16 * at, garbler_half);
        vec_store(g->plane[1] + 16 * at, difference ^ a);
        vec_store(g->result + at,
                  x[i] ^ (colour_mask(a) & garbler_half) ^ x[2 + i] ^ (colour_mask(b) & difference));
    }
}

INLINE void half_gates_evaluate(const hasher *h, const group *g, int first) {
    vec x[4];
    UNROLL for (int i = 0; i < 2; i++) {
        x[i] = vec_load(g->left + first + i * VEC_BLOCKS);
        x[2 + i] = vec_load(g->right + first + i * VEC_BLOCKS);
    }
    tweakable_hash(h, first, x, 4);
    UNROLL for (int i = 0; i < 2; i++) {
        int at = first + i * VEC_BLOCKS;
        vec a = vec_load(g->left + at), b = vec_load(g->right + at);
        vec garbler_half = vec_load(g->plane[0] + 16 * at);
        vec evaluator_half = vec_load(g->plane[1] + 16 * at);
        vec_store(g->result + at, x[i] ^ (colour_mask(a) & garbler_half) ^ x[2 + i] ^
                                      (colour_mask(b) & (evaluator_half ^ a)));
    }
}
