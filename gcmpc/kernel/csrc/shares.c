/* Shares, packed for the wire and routed by a Beneš network. reference/shares.py defines both. */
#include "arguments.h"

static void pack(const word32 *restrict values, word32 *restrict packed, ptrdiff_t length, int bits) {
    const uint32_t mask = UINT32_MAX >> (32 - bits);
    for (int at = 0; at < 32 * bits; at += bits, values += length) {
        word32 *low = packed + at / 32 * length, *high = low + length;
        const int shift = at % 32;
        if (!shift) memset(low, 0, 4 * length);
        for (ptrdiff_t i = 0; i < length; i++) low[i] |= (values[i] & mask) << shift;
        if (shift + bits > 32)
            for (ptrdiff_t i = 0; i < length; i++) high[i] = (values[i] & mask) >> (32 - shift);
    }
}

static void unpack(const word32 *restrict packed, word32 *restrict values, ptrdiff_t length, int bits) {
    const uint32_t mask = UINT32_MAX >> (32 - bits);
    for (int at = 0; at < 32 * bits; at += bits, values += length) {
        const word32 *low = packed + at / 32 * length, *high = low + length;
        const int shift = at % 32;
        if (shift + bits > 32)
            for (ptrdiff_t i = 0; i < length; i++)
                values[i] = (low[i] >> shift | high[i] << (32 - shift)) & mask;
        else
            for (ptrdiff_t i = 0; i < length; i++) values[i] = low[i] >> shift & mask;
    }
}

FUNCTIONS(pack_values, unpack_values, is_packing, from, to) {
    const argument values = is_packing ? a->from : a->to, packed = is_packing ? a->to : a->from;
    const ptrdiff_t length = count_of(values, 32 * 4), bits = length ? count_of(packed, 4 * length) : 1;
    word32 *whole = output_if(!is_packing, values, length, 32 * 4);
    word32 *tight = output_if(is_packing, packed, bits, 4 * length);
    require(1 <= bits && bits <= 32, "a value has 1 to 32 bits");
    is_packing ? pack(whole, tight, length, bits) : unpack(tight, whole, length, bits);
}

#define UNSET 2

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

FUNCTION(route_layer, sources, half, first, last, inner) {
    const ptrdiff_t half = a->half.number, pairs = count_of(a->first, 1);
    require(0 < half && half <= pairs && half < INT32_MAX, "half is out of range");
    uint8_t *first = output(a->first, pairs / half, half), *last = output(a->last, pairs, 1);
    const word32 *sources = input(a->sources, pairs, 8);
    word32 *inner = output(a->inner, pairs, 8);
    uint32_t *targets = scratch(half, 8);
    for (ptrdiff_t at = 0; at < pairs; at += half, sources += 2 * half) {
        memset(targets, 0xff, 8 * half);
        for (uint32_t wire = 0; wire < 2 * half; wire++) {
            if (sources[wire] >= 2 * half || targets[sources[wire]] != UINT32_MAX)
                require(false, "sources is no permutation");
            targets[sources[wire]] = wire;
        }
        route(sources, targets, half, first + at, last + at, inner + 2 * at);
    }
}
