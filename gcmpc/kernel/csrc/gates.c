/* Garbling: its loops' checks, and the way from bits to labels. reference/garbling.py defines them. */
#include "arguments.h"
#include "gate_loop.h"

/* A tweak has 32 bits for the gate and its input, and a narrow layer's last group is padded. */
#define MAX_AND_GATES (1 << 27)
#define STREAM_BATCH (VEC_BLOCKS == 4 ? 4 : 8)

/* Counter mode. A seed of 32 bytes also holds two words that the counters start from. */
static void expand_seed(const uint8_t *seed, bool is_long, uint64_t first, uint64_t high, label *out,
                        ptrdiff_t count) {
    const aes_key key = aes_expand(seed);
    const block start = (block){first, high} + (is_long ? block_load(seed + 16) : (block){0});
    for (ptrdiff_t done = 0; done < count; done += STREAM_BATCH * VEC_BLOCKS) {
        vec x[STREAM_BATCH];
        aes_counters(&key, start[0] + done, start[1], x, STREAM_BATCH);
        if (count - done < STREAM_BATCH * VEC_BLOCKS)
            memcpy(out + done, x, 16 * (count - done));
        else
            UNROLL for (int i = 0; i < STREAM_BATCH; i++) vec_store(out + done + i * VEC_BLOCKS, x[i]);
    }
}

FUNCTION(expand_labels, seed, first, out) {
    const bool is_long = a->seed.array.len == 32;
    const ptrdiff_t count = count_of(a->out, 16);
    expand_seed(input(a->seed, 1 + is_long, 16), is_long, a->first.number, 0, output(a->out, count, 16), count);
}

FUNCTION(add_delta, labels, bits, delta) {
    const ptrdiff_t count = count_of(a->labels, 16);
    label *labels = output(a->labels, count, 16);
    const uint8_t *bits = input(a->bits, (count + 7) / 8, 1);
    const block delta = input_block(a->delta);
    for (ptrdiff_t i = 0; i < count; i++) labels[i] ^= delta & spread(bits[i >> 3] >> (i & 7));
}

/* Labels of shape (rows, lanes, 2), with any strides between labels. */
static const Py_buffer *as_wires(const argument *a) {
    const Py_buffer *w = &a->array;
    require(w->ndim == 3 && w->itemsize == 8 && w->shape[2] == 2 && (w->strides[2] == 8 || !w->len),
            "labels must have the shape (rows, lanes, 2)");
    return w;
}

FUNCTION(colours, wires, out) {
    const Py_buffer *wires = as_wires(&a->wires);
    const ptrdiff_t rows = wires->shape[0], lanes = wires->shape[1], bytes = (rows + 7) / 8;
    const ptrdiff_t row_stride = wires->strides[0], lane_stride = wires->strides[1];
    uint8_t *out = output(a->out, lanes, bytes);
    for (ptrdiff_t byte = 0; byte < bytes; byte++) {
        const uint8_t *first = (const uint8_t *)wires->buf + 8 * byte * row_stride;
        for (ptrdiff_t lane = 0; lane < lanes; lane++, first += lane_stride) {
            unsigned packed = 0;
            UNROLL for (int bit = 0; bit < 8; bit++)
                if (bit < rows - 8 * byte) packed |= (first[bit * row_stride] & 1u) << bit;
            out[lane * bytes + byte] = (uint8_t)packed;
        }
    }
}

static job checked_block(const argument *parts, ptrdiff_t lanes) {
    const ptrdiff_t slots = parts[0].number, gate_count = count_of(parts[2], 12);
    job j = {.load_count = count_of(parts[1], 8), .layer_count = count_of(parts[3], 8),
             .store_count = count_of(parts[4], 4), .lanes = lanes};
    require(slots >= 2 && slots <= UINT32_MAX, "too many slots, or too few");
    require_below(j.gates = input(parts[2], gate_count, 12), 3 * gate_count, slots);
    require_below(j.stores = input(parts[4], j.store_count, 4), j.store_count, slots);
    j.layers = input(parts[3], j.layer_count, 8);
    ptrdiff_t xors = 0, ands = 0;
    for (size_t i = 0; i < j.layer_count; i++) xors += j.layers[2 * i], ands += j.layers[2 * i + 1];
    require(xors + ands == gate_count, "the layers do not add up");
    require(lanes >= 0 && (!ands || lanes <= MAX_AND_GATES / ands), "the lanes are out of range");
    j.and_gates = ands * lanes;
    j.slots = scratch(slots, sizeof(block) * (lanes < GROUP ? 1 : GROUP));
    return j;
}

/* The first row of a source, which is its wires, and their lanes to use or the first of those. */
static load checked_source(const argument *pair, ptrdiff_t lanes) {
    require(pair->item_count == 2, "a source is a pair");
    const Py_buffer *wires = as_wires(&pair->items[0]);
    const argument chosen = pair->items[1];
    const word64 *listed = chosen.array.obj ? input(chosen, lanes, 8) : NULL;
    bool inside = listed || (0 <= chosen.number && chosen.number <= wires->shape[1] - lanes);
    for (ptrdiff_t i = 0; listed && i < lanes; i++) inside &= listed[i] < (uint64_t)wires->shape[1];
    require(inside, "a lane is out of range");
    return (load){(const char *)wires->buf + chosen.number * wires->strides[1], wires->strides[1], listed};
}

static load *checked_loads(const job *j, const argument *parts, argument sources, const word32 *wiring) {
    const word32 *slots = input(parts[1], j->load_count, 8);
    load *loads = scratch(j->load_count + sources.item_count, sizeof(load)), *firsts = loads + j->load_count;
    for (ptrdiff_t i = 0; i < sources.item_count; i++) firsts[i] = checked_source(&sources.items[i], j->lanes);
    for (size_t i = 0; i < j->load_count; i++) {
        const uint32_t source = wiring[2 * i], row = wiring[2 * i + 1], slot = slots[2 * i + 1];
        const Py_buffer *wires = source < sources.item_count ? &sources.items[source].items->array : NULL;
        require(wires && row < wires->shape[0] && slot < parts[0].number, "a load is out of range");
        loads[i] = firsts[source];
        loads[i].first += row * wires->strides[0], loads[i].slot = slot;
    }
    return loads;
}

FUNCTIONS(garble, evaluate, garbling, three_halves, block, sources, wiring, lanes, seed, call, delta,
          dice_seed, tables, out) {
    require(a->block.item_count == 5, "a block has five parts");
    job j = checked_block(a->block.items, a->lanes.number);
    const ptrdiff_t count = j.and_gates, table_bytes = 24 * count + (count + 7) / 8 * 5;
    j.loads = checked_loads(&j, a->block.items, a->sources, input(a->wiring, j.load_count, 8));
    j.tables = output_if(garbling, a->tables, a->three_halves.number ? table_bytes : 32 * count, 1);
    j.out = output(a->out, j.lanes, 16 * j.store_count);
    hasher h = {.seed = input(a->seed, 1, 16), .call = a->call.number, .delta = input_block(a->delta)};
    h.key = derived_key(h.seed, 0, h.call);
    if (!a->three_halves.number) return run_job(&j, &h, false, garbling);

    three_halves_start(&h, derived_key(h.seed, 1, h.call).round[0]); /* which is the key's own bytes */
    j.control = scratch(2, count + 32), j.dice = j.control + count + 32;
    if (garbling) expand_seed(input(a->dice_seed, 1, 32), true, 0, h.call, (label *)j.dice, count / 16 + 2);
    if (!garbling) unpack_control(j.tables + 24 * count, j.control, count);
    run_job(&j, &h, true, garbling);
    if (garbling) pack_control(j.control, j.tables + 24 * count, count);
}
