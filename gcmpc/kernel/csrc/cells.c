/* Tables in which an item's hash names its cells. reference/cells.py defines the functions. */
#include "buffers.h"
#include "vec.h"

#define WAYS 3
#define SMALL_TABLES 7
#define SMALL_CELLS (SMALL_TABLES * 256)
#define MAX_THIRD (1 << 24)
#define NONE UINT32_MAX

INLINE uint32_t main_cell(const uint8_t *hash, int way, uint32_t third) {
    uint64_t bits = *(const word32 *)(hash + 3 * way) & 0xffffff;
    return way * third + (uint32_t)(bits * third >> 24);
}

INLINE block read_item(const uint8_t *hash, const uint8_t *plane, uint32_t third) {
    const uint8_t *small = plane + (size_t)16 * WAYS * third;
    block sum = {0};
    UNROLL for (int way = 0; way < WAYS; way++)
        sum ^= block_load(plane + (size_t)16 * main_cell(hash, way, third));
    UNROLL for (int i = 0; i < SMALL_TABLES; i++)
        sum ^= block_load(small + 16 * (256 * i + hash[3 * WAYS + i]));
    return sum;
}

static bool fits(const Py_buffer *hashes, Py_ssize_t third) {
    return has_size(hashes, hashes->len / 16, 16, "hashes") &&
           require(0 < hashes->len && hashes->len / 16 < NONE, "too few or too many items") &&
           require(0 < third && third <= MAX_THIRD, "a third has 1 to 2^24 cells");
}

static bool all_below(const word32 *values, Py_ssize_t count, Py_ssize_t bound) {
    bool below = true;
    for (Py_ssize_t i = 0; i < count; i++) below &= values[i] < bound;
    return require(below, "an index is out of range");
}

FUNCTION(read_cells) {
    BUFFER hashes = {0}, table = {0}, out = {0};
    Py_ssize_t third;
    if (!PyArg_ParseTuple(args, "y*ny*w*", &hashes, &third, &table, &out)) return NULL;
    const Py_ssize_t planes = hashes.len ? out.len / hashes.len : 0;
    bool valid = fits(&hashes, third) && has_size(&out, planes, hashes.len, "out") &&
                 has_size(&table, planes, 16 * (WAYS * third + SMALL_CELLS), "table");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *hash = hashes.buf;
    const Py_ssize_t bytes = hashes.len;
    for (Py_ssize_t plane = 0; plane < planes; plane++) {
        const uint8_t *from = (uint8_t *)table.buf + plane * (table.len / planes);
        uint8_t *to = (uint8_t *)out.buf + plane * bytes;
        for (Py_ssize_t at = 0; at < bytes; at += 16)
            block_store(to + at, read_item(hash + at, from, third));
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

typedef struct {
    uint32_t count, items; /* how many items are left in a cell, and the XOR of their numbers */
} tally;

static Py_ssize_t peel(const uint8_t *hashes, uint32_t count, uint32_t third, tally *cells,
                       uint32_t *queue, word32 *items, word32 *pivots) {
    for (uint32_t item = 0; item < count; item++)
        UNROLL for (int way = 0; way < WAYS; way++) {
            tally *cell = &cells[main_cell(hashes + (size_t)16 * item, way, third)];
            cell->count++, cell->items ^= item;
        }
    uint32_t queued = 0, peeled = 0;
    for (uint32_t cell = 0; cell < WAYS * third; cell++)
        queue[queued] = cell, queued += cells[cell].count == 1;
    for (uint32_t next = 0; next < queued; next++) {
        if (cells[queue[next]].count != 1) continue;
        const uint32_t item = cells[queue[next]].items;
        items[peeled] = item, pivots[peeled++] = queue[next];
        UNROLL for (int way = 0; way < WAYS; way++) {
            const uint32_t cell = main_cell(hashes + (size_t)16 * item, way, third);
            cells[cell].items ^= item;
            queue[queued] = cell, queued += --cells[cell].count == 1;
        }
    }
    return peeled;
}

FUNCTION(peel_cells) {
    BUFFER hashes = {0}, items = {0}, pivots = {0};
    Py_ssize_t third, peeled = -1;
    if (!PyArg_ParseTuple(args, "y*nw*w*", &hashes, &third, &items, &pivots)) return NULL;
    const Py_ssize_t count = hashes.len / 16;
    if (!(fits(&hashes, third) && has_size(&items, count, 4, "items") && has_size(&pivots, count, 4, "pivots")))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    tally *cells = calloc(WAYS * third, sizeof *cells);
    uint32_t *queue = calloc(WAYS * third + 1, sizeof *queue); /* a cell enters it once */
    if (cells && queue) peeled = peel(hashes.buf, count, third, cells, queue, items.buf, pivots.buf);
    free(cells), free(queue);
    Py_END_ALLOW_THREADS
    return peeled < 0 ? PyErr_NoMemory() : PyLong_FromSsize_t(peeled);
}

FUNCTION(fill_cells) {
    BUFFER hashes = {0}, items = {0}, pivots = {0}, values = {0}, table = {0};
    Py_ssize_t third;
    if (!PyArg_ParseTuple(args, "y*ny*y*y*w*", &hashes, &third, &items, &pivots, &values, &table))
        return NULL;
    const Py_ssize_t planes = hashes.len ? values.len / hashes.len : 0, peeled = items.len / 4;
    bool valid = fits(&hashes, third) && has_size(&values, planes, hashes.len, "values") &&
                 has_size(&table, planes, 16 * (WAYS * third + SMALL_CELLS), "table") &&
                 has_size(&items, peeled, 4, "items") && has_size(&pivots, peeled, 4, "pivots") &&
                 all_below(items.buf, peeled, hashes.len / 16) &&
                 all_below(pivots.buf, peeled, WAYS * third);
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const word32 *item = items.buf, *pivot = pivots.buf;
    const uint8_t *hash = hashes.buf;
    for (Py_ssize_t plane = 0; plane < planes; plane++) {
        const uint8_t *from = (uint8_t *)values.buf + plane * hashes.len;
        uint8_t *to = (uint8_t *)table.buf + plane * (table.len / planes);
        for (Py_ssize_t i = peeled; i--;) {
            const size_t at = (size_t)16 * item[i];
            block error = block_load(from + at) ^ read_item(hash + at, to, third);
            add_block(to + (size_t)16 * pivot[i], error);
        }
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

typedef struct {
    uint32_t seen_by, parent;
} visit;

/* A breadth-first search for a free cell, and then each item on the way moves one step along. */
static bool place(const uint8_t *hashes, uint32_t item, uint32_t third, word32 *holders,
                  visit *visits, uint32_t *queue) {
    uint32_t queued = 0, next = 0, from = NONE;
    for (uint32_t moving = item;; from = queue[next++], moving = holders[from]) {
        for (int way = 0; way < WAYS; way++) {
            uint32_t cell = main_cell(hashes + (size_t)16 * moving, way, third);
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

FUNCTION(place_items) {
    BUFFER hashes = {0}, holders = {0};
    Py_ssize_t third, placed = -1;
    if (!PyArg_ParseTuple(args, "y*nw*", &hashes, &third, &holders)) return NULL;
    if (!(fits(&hashes, third) && has_size(&holders, WAYS * third, 4, "holders"))) return NULL;
    Py_BEGIN_ALLOW_THREADS
    visit *visits = calloc(WAYS * third, sizeof *visits);
    uint32_t *queue = calloc(WAYS * third, sizeof *queue);
    memset(holders.buf, 0xff, holders.len);
    if (visits && queue)
        for (placed = 0; placed < hashes.len / 16; placed++)
            if (!place(hashes.buf, placed, third, holders.buf, visits, queue)) break;
    free(visits), free(queue);
    Py_END_ALLOW_THREADS
    return placed < 0 ? PyErr_NoMemory() : PyLong_FromSsize_t(placed);
}
