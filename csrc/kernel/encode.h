/* Doubles to encoded floats, a group at a time over a block's rows. */

INLINE vf read_group(const binding *bound, const double *row, const uint32_t *sources,
                     bool consecutive, const double *origin, const double *scale) {
    /* A short last group may read on into the next row, but never past the caller's array. */
    if (consecutive && bound->end - (row + sources[0]) >= LANES)
        return v_narrow(row + sources[0], origin, scale);
    return v_narrow_at(row, sources, origin, scale);
}

static uint32_t encode(const encoder *from, const binding *bound, block *rows) {
    const schema *known = &from->schema;
    const binding columns = *bound;
    const block out = *rows;
    uint32_t usual = out.count;
    rows->gaps = !columns.complete;
    for (uint32_t lane = 0; lane < known->groups * LANES; lane += LANES) {
        double origin[LANES], scale[LANES];
        uint32_t sources[LANES];
        memcpy(origin, from->origin + lane, sizeof origin);
        memcpy(scale, from->scale + lane, sizeof scale);
        memcpy(sources, columns.sources + lane, sizeof sources);
        bool consecutive = columns.consecutive[lane / LANES];
        bool binary = lane >= known->gaussian * LANES;
        vf nudges = v_load(columns.nudges + lane), zeros = v_zero(), strangeness = v_zero();
        vmask padding = v_less(v_set((float)known->n_numbers - lane - 1), v_indexes());
        for (uint32_t i = 0; i < out.count; i++) {
            vf raw = read_group(&columns, out.steps[i].source, sources, consecutive, origin, scale);
            vf zero_or_nan = v_sub(raw, raw); /* infinities become missing too */
            vf nudged = v_add(v_add(v_clamp(raw, -FAR, FAR), zero_or_nan), nudges);
            v_store(block_row(&out, i) + lane, v_sub(nudged, v_set(NUDGE)));
            zeros = v_add(zeros, zero_or_nan);
            if (binary) strangeness = v_add(strangeness, v_abs(v_mul(raw, v_sub(raw, v_set(1)))));
        }
        bool gaps = !v_all(v_either(padding, v_present(v_add(zeros, nudges))));
        rows->gaps |= gaps;
        if (!(gaps && (binary || !known->gaps)) &&
            v_all(v_either(padding, v_equal(strangeness, v_zero()))))
            continue;
        for (uint32_t i = 0; i < usual; i++) {
            vf raw = read_group(&columns, out.steps[i].source, sources, consecutive, origin, scale);
            vmask fits = v_present(v_load(block_row(&out, i) + lane));
            if (binary) fits = v_both(fits, v_equal(v_mul(raw, v_sub(raw, v_set(1))), v_zero()));
            if (out.steps[i].weight > 0 && !v_all(v_either(padding, fits))) usual = i;
        }
    }
    return usual;
}
