/* What the gate loop shares with the garbling schemes. reference/garbling.py defines the bytes. */
#pragma once

#include "vec.h"

/* AND gates run in groups: one gate on eight lanes, or eight gates of one layer on one lane. */
#define GROUP 8
/* A scheme takes two vectors of gates at a time, which fills the AES pipeline. */
#define STRIDE (2 * VEC_BLOCKS)
#define MAX_PLANES 3
/* The hash gets a new AES key after so many groups. */
#define KEY_GROUPS 4096

/* One group's labels, and its place in the tables. Every pointer has room for GROUP gates. */
typedef struct {
    const block *left, *right;
    block *result; /* may be `left` or `right` */
    uint8_t *plane[MAX_PLANES];
    uint8_t *control;
    const uint8_t *dice;
} group;

typedef struct {
    aes_key key;
    const void *seed; /* of the keys */
    block delta;
    uint64_t call;   /* the upper part of every tweak */
    uint64_t groups; /* those done so far, and the lower part of the next tweak */
    /* Three-halves only: the tweaks under its linear map U. */
    block group_offset;
    block carry_offset[32];
    block gate_offset[3][GROUP];
} hasher;

/* All ones in each word whose lowest bit is set. */
INLINE vec spread_lowest_bit(vec x) { return -(x & 1); }
