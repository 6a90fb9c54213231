/* Matching: hashes of items, and tables whose cells they name. reference/cells.py defines them. */
#include "arguments.h"

#define WAYS 3
#define SMALL_TABLES 7
#define SMALL_CELLS (SMALL_TABLES * 256)
#define MAX_THIRD (1 << 24)
#define NONE UINT32_MAX

/* Hashes `count` blocks of each plane, which are at most a batch. The planes lie `stride` apart. */
INLINE void chain_batch(const aes_key *key, const label *blocks, ptrdiff_t planes, ptrdiff_t stride,
                        size_t count, label *out) {
    vec state[BATCH] = {{0}}, next[BATCH] = {{0}};
    for (ptrdiff_t plane = 0; plane < planes; plane++) {
        memcpy(next, blocks + plane * stride, 16 * count);
        UNROLL for (int i = 0; i < BATCH; i++) state[i] = next[i] ^= state[i];
        aes_encrypt(key, state, BATCH);
        UNROLL for (int i = 0; i < BATCH; i++) state[i] ^= next[i];
    }
    memcpy(out, state, 16 * count);
}

FUNCTION(chain_hash, key, blocks, out) {
    const ptrdiff_t count = count_of(a->out, 16), planes = count_of(a->blocks, 16 * count);
    const aes_key key = aes_expand(input(a->key, 1, 16));
    const label *blocks = input(a->blocks, planes, 16 * count);
    label *out = output(a->out, count, 16);
    ptrdiff_t at = 0;
    for (; at + BATCH_BLOCKS <= count; at += BATCH_BLOCKS)
        chain_batch(&key, blocks + at, planes, count, BATCH_BLOCKS, out + at);
    if (at < count) chain_batch(&key, blocks + at, planes, count, count - at, out + at);
}

/* Each of the 32 bits, four times over. */
INLINE block nibbles(uint32_t bits) {
    block x = {bits & 0xffff, bits >> 16};
    x = (x | x << 24) & 0x000000ff000000ff;
    x = (x | x << 12) & 0x000f000f000f000f;
    x = (x | x << 6) & 0x0303030303030303;
    x = (x | x << 3) & 0x1111111111111111;
    return (x << 4) - x;
}

FUNCTION(add_code, code, delta, labels) {
    const ptrdiff_t count = count_of(a->code, 4);
    const word32 *code = input(a->code, count, 4);
    const block delta = input_block(a->delta);
    label *labels = output(a->labels, count, 16);
    for (ptrdiff_t i = 0; i < count; i++) labels[i] ^= nibbles(code[i]) & delta;
}

/* The items' hashes, and the size of a table. */
typedef struct {
    const uint8_t (*hashes)[16];
    ptrdiff_t count, store_cells;
    uint32_t third;
} item_list;

static item_list checked_items(argument hashes, argument third) {
    const ptrdiff_t count = count_of(hashes, 16);
    require(0 < count && count < NONE, "too few or too many items");
    require(0 < third.number && third.number <= MAX_THIRD, "a third has 1 to 2^24 cells");
    return (item_list){input(hashes, count, 16), count, WAYS * third.number + SMALL_CELLS, third.number};
}

INLINE uint32_t main_cell(item_list list, size_t item, int way) {
    const uint64_t bits = *(const word32 *)(list.hashes[item] + 3 * way) & 0xffffff;
    return way * list.third + (bits * list.third >> 24);
}

INLINE block read_item(item_list list, size_t item, const label *plane) {
    const label *small = plane + WAYS * list.third;
    block sum = {0};
    UNROLL for (int way = 0; way < WAYS; way++) sum ^= plane[main_cell(list, item, way)];
    UNROLL for (int i = 0; i < SMALL_TABLES; i++) sum ^= small[256 * i + list.hashes[item][3 * WAYS + i]];
    return sum;
}

FUNCTION(read_cells, hashes, third, table, out) {
    const item_list list = checked_items(a->hashes, a->third);
    const ptrdiff_t planes = count_of(a->out, 16 * list.count);
    const label *table = input(a->table, planes, 16 * list.store_cells);
    label *out = output(a->out, planes, 16 * list.count);
    for (ptrdiff_t plane = 0; plane < planes; plane++, table += list.store_cells)
        for (ptrdiff_t item = 0; item < list.count; item++) *out++ = read_item(list, item, table);
}

FUNCTION(peel_cells, hashes, third, items, pivots) {
    const item_list list = checked_items(a->hashes, a->third);
    word32 *items = output(a->items, list.count, 4), *pivots = output(a->pivots, list.count, 4);
    /* How many items are left in each cell, and the XOR of their numbers. */
    struct { uint32_t count, items; } *cells = scratch(WAYS * list.third, sizeof *cells);
    uint32_t *queue = scratch(WAYS * list.third + 1, 4), queued = 0, peeled = 0; /* a cell enters once */
    for (uint32_t item = 0; item < list.count; item++)
        UNROLL for (int way = 0; way < WAYS; way++) {
            const uint32_t cell = main_cell(list, item, way);
            cells[cell].count++, cells[cell].items ^= item;
        }
    for (uint32_t cell = 0; cell < WAYS * list.third; cell++)
        queue[queued] = cell, queued += cells[cell].count == 1;
    for (uint32_t next = 0; next < queued; next++) {
        if (cells[queue[next]].count != 1) continue;
        const uint32_t item = cells[queue[next]].items;
        items[peeled] = item, pivots[peeled++] = queue[next];
        UNROLL for (int way = 0; way < WAYS; way++) {
            const uint32_t cell = main_cell(list, item, way);
            cells[cell].items ^= item;
            queue[queued] = cell, queued += --cells[cell].count == 1;
        }
    }
    return_count(peeled);
}

FUNCTION(fill_cells, hashes, third, items, pivots, values, table) {
    const item_list list = checked_items(a->hashes, a->third);
    const ptrdiff_t planes = count_of(a->values, 16 * list.count), peeled = count_of(a->items, 4);
    const label *values = input(a->values, planes, 16 * list.count);
    label *table = output(a->table, planes, 16 * list.store_cells);
    const word32 *items = input(a->items, peeled, 4), *pivots = input(a->pivots, peeled, 4);
    require_below(items, peeled, list.count);
    require_below(pivots, peeled, WAYS * list.third);
    for (ptrdiff_t plane = 0; plane < planes; plane++, values += list.count, table += list.store_cells)
        for (ptrdiff_t i = peeled; i--;) table[pivots[i]] ^= values[items[i]] ^ read_item(list, items[i], table);
}

typedef struct {
    uint32_t seen_by, parent;
} visit;

/* A breadth-first search for a free cell, and then each item on the way moves one step along. */
static bool place(item_list list, uint32_t item, word32 *holders, visit *visits, uint32_t *queue) {
    uint32_t queued = 0, next = 0, from = NONE;
    for (uint32_t moving = item;; from = queue[next++], moving = holders[from]) {
        for (int way = 0; way < WAYS; way++) {
            uint32_t cell = main_cell(list, moving, way);
            if (visits[cell].seen_by == item + 1) continue;
            visits[cell] = (visit){item + 1, from};
            if (holders[cell] == NONE) {
                for (; visits[cell].parent != NONE; cell = visits[cell].parent)
                    holders[cell] = holders[visits[cell].parent];
                holders[cell] = item;
                return true;
            }
            queue[queued++] = cell;
        }
        if (next == queued) return false;
    }
}

FUNCTION(place_items, hashes, third, holders) {
    const item_list list = checked_items(a->hashes, a->third);
    const ptrdiff_t cells = WAYS * list.third;
    word32 *holders = memset(output(a->holders, cells, 4), 0xff, 4 * cells);
    visit *visits = scratch(cells, sizeof *visits);
    uint32_t *queue = scratch(cells, 4), placed = 0;
    while (placed < list.count && place(list, placed, holders, visits, queue)) placed++;
    return_count(placed);
}
