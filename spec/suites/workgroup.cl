uint number_of(size_t x, size_t y, size_t z) {
    return (z * get_global_size(1) + y) * get_global_size(0) + x;
}

#define OWN number_of(get_global_id(0), get_global_id(1), get_global_id(2))
#define ACROSS(axis) ((get_group_id(axis) + 1) * get_local_size(axis) - 1 - get_local_id(axis))
#define OPPOSITE number_of(ACROSS(0), ACROSS(1), ACROSS(2))

// The exchange goes through global memory, so that local memory does not limit the group.
#define EXCHANGE \
    scratch[OWN] = OWN; \
    barrier(CLK_GLOBAL_MEM_FENCE); \
    out[OWN] = scratch[OPPOSITE];

kernel void mirror(global uint *scratch, global uint *out) { EXCHANGE }

#ifndef SMALL_GROUPS
kernel __attribute__((reqd_work_group_size(4, 2, 1)))
void mirror_4_by_2(global uint *scratch, global uint *out) { EXCHANGE }
#endif

// Keeps 64 values alive across the barrier, which lowers a GPU's limit for this kernel. They are
// volatile reads of one word, so they cancel, but the compiler cannot know that.
kernel void mirror_under_pressure(global uint *scratch, global uint *out) {
    volatile global uint *word = out + OWN;
    uint held[64];
    for (int k = 0; k < 64; k++) held[k] = *word + k;
    scratch[OWN] = OWN;
    barrier(CLK_GLOBAL_MEM_FENCE);
    uint result = scratch[OPPOSITE];
    for (int k = 0; k < 64; k++) result += held[k] ^ (*word + k);
    *word = result;
}

kernel void offset_ids(global uint *out) {
    const size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    const uint at =
        number_of(x - get_global_offset(0), y - get_global_offset(1), z - get_global_offset(2));
    if (at < 24) out[at] = x | y << 8 | z << 16;
}

kernel void sum_local(global uint *out, local uint *all, uint words) {
    const uint first = get_local_id(0), step = get_local_size(0);
    for (uint at = first; at < words; at += step) all[at] = at + get_group_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0;
    for (uint at = first; at < words; at += step) sum += all[words - 1 - at];
    out[get_global_id(0)] = sum;
}

kernel void count_once(global uint *out) { out[OWN] += OWN; }

kernel void unused_axes(global uint *out) {
    if (get_global_id(0) != 3) return;
    out[0] = get_work_dim();
    out[1] = get_global_size(1);
    out[2] = get_local_size(2);
    out[3] = get_num_groups(1);
    out[4] = get_global_id(2);
    out[5] = get_group_id(1);
    out[6] = get_num_groups(0);
}
