// Many work-items in several groups contend for each word.
#define GID ((int)get_global_id(0))

kernel void add_and_subtract(global int *out) {
    atomic_add(out, GID);
    atomic_sub(out + 1, 3);
    atomic_dec(out + 2);
}

// Every work-item must draw another ticket.
kernel void tickets(global uint *next, global int *out) {
    atomic_inc(out + atomic_inc(next) % get_global_size(0));
}

kernel void extremes(global int *out, global uint *wide) {
    atomic_min(out, GID - 100);
    atomic_max(out + 1, GID - 100);
    atomic_min(wide, (uint)(GID - 100));
    atomic_max(wide + 1, (uint)(GID - 100));
}

kernel void bits(global uint *out) {
    atomic_or(out, 1u << GID % 31);
    atomic_and(out + 1, ~(1u << GID % 30));
    atomic_xor(out + 2, (uint)GID + 1);
}

// Each value is taken out exactly once, or is the one that is left.
kernel void exchange(global int *slot, global int *out) {
    const int taken = atomic_xchg(slot, GID + 1);
    atomic_add(out, taken - (GID + 1));
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (GID == 0) atomic_add(out, atomic_add(slot, 0));
}

// An attempt fails only when another succeeds, so this many attempts are always enough.
kernel void compare_exchange(global int *out) {
    int seen = 0;
    for (size_t attempt = 0; attempt <= get_global_size(0); attempt++) {
        const int found = atomic_cmpxchg(out, seen, seen + 2);
        if (found == seen) break;
        seen = found;
    }
}

kernel void histogram(global int *out) {
    local int bins[8];
    const int id = get_local_id(0);
    if (id < 8) bins[id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(bins + id % 8, id % 8 + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < 8) atomic_add(out + id, bins[id]);
}

#ifdef WIDE
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
kernel void add_wide(global long *out) { atom_add(out, 0x80000001L); }
#endif

#if __OPENCL_C_VERSION__ >= 200
kernel void fetch_add(global atomic_int *out) {
    atomic_fetch_add_explicit(out + get_group_id(0), GID, memory_order_relaxed, memory_scope_work_group);
}
#endif
