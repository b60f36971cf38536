// One pass of a bitonic sort. It puts PAIRS pairs of keys, `distance` apart, in order.
// Runs of `run` keys rise and fall in turn.
kernel void order_pairs(global uint *keys, uint run, uint distance) {
    for (uint k = 0; k < PAIRS; k++) {
        const uint pair = get_global_id(0) + k * get_global_size(0);
        const uint low = pair / distance * 2 * distance + pair % distance;
        const uint a = keys[low], b = keys[low + distance];
        const bool rises = (low & run) == 0;
        keys[low] = rises ? min(a, b) : max(a, b);
        keys[low + distance] = rises ? max(a, b) : min(a, b);
    }
}
