/* Doubles to encoded floats, a group at a time over a block's rows. */

/* One group's columns in the caller's rows. */
typedef struct {
    double origin[LANES], scale[LANES];
    uint32_t sources[LANES];
    vf nudges;
} column_group;

INLINE vf read_group(const column_group *group, const double *row, bool consecutive) {
    return consecutive ? v_narrow(row + group->sources[0], group->origin, group->scale)
                       : v_narrow_at(row, group->sources, group->origin, group->scale);
}

INLINE vf zero_if_binary(vf raw) { return v_mul(raw, v_sub(raw, v_set(1))); }

/* In the lanes of the result, NaN means a missing value, and a number other than 0 a value that is
 * not binary. */
INLINE vf encode_group(const column_group *group, block out, float *to, bool consecutive,
                       bool binary) {
    vf faults = v_zero();
#pragma GCC unroll 2
    for (const step *now = out.steps; now < out.steps + out.count; now++, to += out.stride) {
        vf raw = read_group(group, now->source, consecutive);
        vf zero_or_nan = v_sub(raw, raw); /* infinities become missing too */
        vf nudged = v_add(v_add(v_clamp(raw, -FAR, FAR), zero_or_nan), group->nudges);
        v_store(to, v_sub(nudged, v_set(NUDGE)));
        faults = v_add(faults, binary ? v_abs(zero_if_binary(raw)) : zero_or_nan);
    }
    return faults;
}

static uint32_t encode(const encoder *from, const binding *bound, block *rows) {
    const schema *known = &from->schema;
    const block out = *rows;
    uint32_t usual = out.count;
    rows->gaps = !bound->complete;
    for (uint32_t lane = 0; lane < known->groups * LANES; lane += LANES) {
        column_group group = {.nudges = v_load(bound->nudges + lane)};
        memcpy(group.origin, from->origin + lane, sizeof group.origin);
        memcpy(group.scale, from->scale + lane, sizeof group.scale);
        memcpy(group.sources, bound->sources + lane, sizeof group.sources);
        /* A short last group may read on into the next row, but never past the caller's array. */
        bool consecutive =
            bound->consecutive[lane / LANES] && group.sources[0] + LANES <= bound->readable;
        bool binary = lane >= known->gaussian * LANES;
#define ENCODE(binary)                                                                             \
    (consecutive ? encode_group(&group, out, out.rows + lane, true, binary)                        \
                 : encode_group(&group, out, out.rows + lane, false, binary))
        vf faults = binary ? ENCODE(true) : ENCODE(false);
#undef ENCODE
        vmask padding = v_less(v_set((float)known->n_numbers - lane - 1), v_indexes());
        faults = v_add(faults, v_sub(group.nudges, group.nudges));
        if (v_all(v_either(padding, v_equal(faults, v_zero())))) continue;
        rows->gaps = true;
        for (uint32_t i = 0; (binary || !known->gaps) && i < usual; i++) {
            vf raw = read_group(&group, out.steps[i].source, consecutive);
            vmask fits = v_present(v_load(block_row(&out, i) + lane));
            if (binary) fits = v_both(fits, v_equal(zero_if_binary(raw), v_zero()));
            if (out.steps[i].weight > 0 && !v_all(v_either(padding, fits))) usual = i;
        }
    }
    return usual;
}
