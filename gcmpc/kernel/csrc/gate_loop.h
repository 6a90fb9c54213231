/* Running a block of gates on many lanes. Nothing here checks: gates.c has done that. */
#include "half_gates.h"
#include "three_halves.h"

/* One row of labels that the block loads. */
typedef struct {
    const char *first;
    ptrdiff_t stride;
    const word64 *lanes; /* or NULL for consecutive ones */
    uint32_t slot;
} load;

typedef struct {
    const load *loads;
    const word32 *gates, *layers, *stores;
    size_t load_count, layer_count, store_count;
    size_t lanes, and_gates; /* the AND gates of all the lanes */
    block *slots;            /* room for GROUP lanes */
    uint8_t *tables, *out;
    uint8_t *control, *dice; /* three-halves only: a byte for each AND gate, and GROUP to spare */
} job;

INLINE void and_group(hasher *h, const group *g, int count, bool three_halves, bool garbling) {
    for (int first = 0; first < count; first += STRIDE) {
        if (three_halves)
            (garbling ? three_halves_garble : three_halves_evaluate)(h, g, first);
        else
            (garbling ? half_gates_garble : half_gates_evaluate)(h, g, first);
    }
    if (__builtin_expect(++h->groups % KEY_GROUPS == 0, 0))
        h->key = derived_key(h->seed, 2 * (h->groups / KEY_GROUPS), h->call);
    if (three_halves) h->group_offset ^= h->carry_offset[__builtin_ctzll(h->groups)];
}

INLINE void find_tables(const job *j, group *g, size_t done, bool three_halves) {
    const int planes = three_halves ? 3 : 2, bytes = three_halves ? 8 : 16;
    UNROLL for (int k = 0; k < planes; k++) g->plane[k] = j->tables + (k * j->and_gates + done) * bytes;
    if (three_halves) g->control = j->control + done, g->dice = j->dice + done;
}

/* Up to GROUP gates of one lane. The unused places of the group spill onto later gates' rows,
 * which those gates then overwrite. At a plane's end they spill into a spare copy. */
INLINE void narrow_group(const job *j, hasher *h, const word32 *gate, int count, size_t done,
                         bool three_halves, bool garbling) {
    const int planes = three_halves ? 3 : 2, bytes = three_halves ? 8 : 16;
    block left[GROUP], right[GROUP], spare[MAX_PLANES][GROUP];
    UNROLL for (int v = 0; v < GROUP; v += VEC_BLOCKS) {
        block a[VEC_BLOCKS], b[VEC_BLOCKS];
        UNROLL for (int i = 0; i < VEC_BLOCKS; i++) {
            const word32 *wires = gate + 3 * (v + i < count ? v + i : 0);
            a[i] = j->slots[wires[0]], b[i] = j->slots[wires[1]];
        }
        vec_store(left + v, vec_join(a)), vec_store(right + v, vec_join(b));
    }
    group real = {left, right, left};
    find_tables(j, &real, done, three_halves);
    group g = real;
    const bool at_end = done + GROUP > j->and_gates;
    for (int k = 0; at_end && k < planes; k++) {
        g.plane[k] = memset(spare[k], 0, sizeof spare[k]);
        if (!garbling) memcpy(spare[k], real.plane[k], count * bytes);
    }
    and_group(h, &g, count, three_halves, garbling);
    for (int k = 0; at_end && garbling && k < planes; k++) memcpy(real.plane[k], spare[k], count * bytes);
    for (int i = 0; i < count; i++) j->slots[gate[3 * i + 2]] = left[i];
}

/* Fetches the next tile's part of two loads and a store. A short block, such as an adder, would
 * otherwise spend half its time waiting for them. A prefetch of any address is harmless. */
INLINE void prefetch_rows(const job *j, size_t lane, size_t turn) {
    UNROLL for (size_t row = 2 * turn; row < 2 * turn + 2; row++) {
        if (row >= j->load_count) break;
        const load *in = j->loads + row;
        if (in->lanes) {
            if (lane + 2 * GROUP > j->lanes) break;
            UNROLL for (int i = 0; i < GROUP; i += 4)
                __builtin_prefetch(in->first + (ptrdiff_t)in->lanes[lane + GROUP + row % 4 + i] * in->stride);
            continue;
        }
        /* Where a lane's labels lie together, four rows share each cache line. */
        const size_t next = lane + GROUP + (in->stride == sizeof(block) ? 0 : row % 4);
        UNROLL for (int i = 0; i < GROUP; i += 4)
            __builtin_prefetch((const void *)((uintptr_t)in->first + (next + i) * in->stride));
    }
    if (turn >= j->store_count) return;
    UNROLL for (int i = 0; i < GROUP; i += 4)
        __builtin_prefetch((const void *)((uintptr_t)j->out + (turn * j->lanes + lane + GROUP + i) * sizeof(block)), 1);
}

/* Runs `width` lanes from `lane` on, where `width` is GROUP or 1. */
INLINE void run_tile(const job *j, hasher *h, size_t lane, size_t *done, const int width,
                     bool three_halves, bool garbling) {
    block *const slots = j->slots;
    UNROLL for (int i = 0; i < width; i++) slots[i] = (block){0}, slots[width + i] = h->delta;
    for (const load *in = j->loads; in < j->loads + j->load_count; in++) {
        block *slot = slots + (size_t)in->slot * width;
        if (in->lanes) {
            UNROLL for (int i = 0; i < width; i++) slot[i] = block_load(in->first + (ptrdiff_t)in->lanes[lane + i] * in->stride);
        } else if (in->stride == sizeof(block)) {
            memcpy(slot, in->first + lane * sizeof(block), width * sizeof(block));
        } else {
            UNROLL for (int i = 0; i < width; i++) slot[i] = block_load(in->first + (ptrdiff_t)(lane + i) * in->stride);
        }
    }

    const word32 *gate = j->gates;
    size_t turn = 0;
    for (const word32 *layer = j->layers; layer < j->layers + 2 * j->layer_count; layer += 2) {
        for (uint32_t left = layer[0]; left; left--, gate += 3) {
            const block *a = slots + (size_t)gate[0] * width, *b = slots + (size_t)gate[1] * width;
            block *result = slots + (size_t)gate[2] * width;
            if (width == 1) *result = *a ^ *b;
            UNROLL for (int i = 0; width > 1 && i < GROUP; i += VEC_BLOCKS)
                vec_store(result + i, vec_load(a + i) ^ vec_load(b + i));
        }
        for (uint32_t left = layer[1]; left;) {
            const int count = width > 1 ? 1 : left < GROUP ? (int)left : GROUP;
            if (width == 1) {
                narrow_group(j, h, gate, count, *done, three_halves, garbling);
            } else {
                group g = {slots + (size_t)gate[0] * GROUP, slots + (size_t)gate[1] * GROUP,
                           slots + (size_t)gate[2] * GROUP};
                prefetch_rows(j, lane, turn++);
                find_tables(j, &g, *done, three_halves);
                and_group(h, &g, GROUP, three_halves, garbling);
            }
            left -= count, gate += 3 * count, *done += count * width;
        }
    }

    for (size_t row = 0; row < j->store_count; row++)
        memcpy(j->out + (row * j->lanes + lane) * sizeof(block),
               slots + (size_t)j->stores[row] * width, width * sizeof(block));
}

/* The copies tell the compiler that writing a label changes neither the job nor the keys. */
INLINE void run_lanes(const job *shared_job, const hasher *shared_hasher, bool three_halves,
                      bool garbling) {
    const job j = *shared_job;
    hasher h = *shared_hasher;
    size_t lane = 0, done = 0;
    for (; lane + GROUP <= j.lanes; lane += GROUP) run_tile(&j, &h, lane, &done, GROUP, three_halves, garbling);
    for (; lane < j.lanes; lane++) run_tile(&j, &h, lane, &done, 1, three_halves, garbling);
}

/* Each scheme and role gets a loop of its own. Inlined into the checks, narrow blocks run slower. */
static __attribute__((noinline)) void run_job(const job *j, const hasher *h, bool three_halves,
                                                       bool garbling) {
    if (three_halves)
        garbling ? run_lanes(j, h, true, true) : run_lanes(j, h, true, false);
    else
        garbling ? run_lanes(j, h, false, true) : run_lanes(j, h, false, false);
}
