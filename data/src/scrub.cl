// Overwrites what earlier kernels have left in local and private memory. `width` is the local size.
__kernel void farm_scrub(volatile __local uint *shared, const uint shared_words, const uint own_words,
                         const uint pattern, const uint width, const uint groups, const uint threads,
                         volatile __global uint *started) {
    volatile uint own[OWN_WORDS];
    const uint item = get_global_id(0);
    for (uint i = 0; i < own_words; i++) own[i] = pattern;
    for (uint i = item % width; i < shared_words; i += width) shared[i] = pattern;
    // A compiler may drop an array that is never read.
    if (own[item % own_words] != pattern || shared[item % width] != pattern) started[0] = 1;
    if (threads == 0) return;

    // Each of a CPU's threads has memory of its own, and one could take all the groups. So a group
    // holds its thread until every thread has one, or until it gives up for all.
    started[item] = 1;
    for (uint turn = 0; turn < 0x4000000 / groups; turn++) {
        uint count = 0;
        for (uint group = 0; group < groups; group++) count += started[group];
        if (count >= threads) return;
    }
    for (uint group = 0; group < groups; group++) started[group] = 1;
}
