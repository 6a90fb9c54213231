/* Setting the switches of a Beneš network. reference/routing.py defines the function. */
#include "buffers.h"

#define UNSET 2

static bool invert(const word32 *sources, uint32_t wires, uint32_t *targets) {
    memset(targets, 0xff, wires * sizeof *targets);
    for (uint32_t wire = 0; wire < wires; wire++) {
        if (sources[wire] >= wires || targets[sources[wire]] != UINT32_MAX) return false;
        targets[sources[wire]] = wire;
    }
    return true;
}

static void route(const word32 *sources, const uint32_t *targets, uint32_t half, uint8_t *first,
                  uint8_t *last, word32 *inner) {
    memset(last, UNSET, half);
    for (uint32_t start = 0; start < half; start++)
        for (uint32_t out = start, pair = start; last[pair] == UNSET;) {
            const uint32_t in = sources[out], in_pair = in < half ? in : in - half;
            const uint32_t other = targets[in < half ? in + half : in_pair];
            last[pair] = out >= half, first[in_pair] = in >= half, inner[pair] = in_pair;
            pair = other < half ? other : other - half;
            inner[half + pair] = in_pair;
            out = other < half ? other + half : pair;
        }
}

FUNCTION(route_layer) {
    BUFFER sources = {0}, first = {0}, last = {0}, inner = {0};
    Py_ssize_t half;
    if (!PyArg_ParseTuple(args, "y*nw*w*w*", &sources, &half, &first, &last, &inner)) return NULL;
    const Py_ssize_t pairs = first.len;
    bool valid = require(0 < half && half <= pairs && half < INT32_MAX, "half is out of range") &&
                 has_size(&first, pairs / half, half, "first") && has_size(&last, pairs, 1, "last") &&
                 has_size(&sources, pairs, 8, "sources") && has_size(&inner, pairs, 8, "inner");
    if (!valid) return NULL;
    uint32_t *targets = calloc(2 * half, sizeof *targets);
    if (!targets) return PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t at = 0; valid && at < pairs; at += half) {
        const word32 *from = (word32 *)sources.buf + 2 * at;
        if ((valid = invert(from, 2 * half, targets)))
            route(from, targets, half, (uint8_t *)first.buf + at, (uint8_t *)last.buf + at,
                  (word32 *)inner.buf + 2 * at);
    }
    Py_END_ALLOW_THREADS
    free(targets);
    return require(valid, "sources is no permutation") ? Py_NewRef(Py_None) : NULL;
}
