// Each is behind a macro, since a driver may go wrong on a whole program for one of them.
#define GID get_global_id(0)

#ifdef NEGATED
kernel void negate_before_barrier(global float *out) {
    const float negated = -(float)(GID + 1);
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[GID] = negated;
}
#endif

#ifdef OVERWRITTEN
kernel void read_before_overwriting(global uint *data, global uint *out) {
    const int old = data[GID];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[0] = 1;
    out[0] = old;
}
#endif

#ifdef NUMBER
kernel void saturate(global const NUMBER *in, global NUMBER *out) {
    out[GID] = mad_sat(in[3 * GID], in[3 * GID + 1], in[3 * GID + 2]);
}

kernel void saturate_three(global const int *in, global int *out) {
    vstore3(mad_sat(vload3(0, in), vload3(1, in), vload3(2, in)), 0, out);
}
#endif

#ifdef TRIPLES
constant int3 triples[2] = {(int3)(1, 2, 3), (int3)(4, 5, 6)};
kernel void look_up_triple(global int *out) { out[GID] = triples[GID].x; }
#endif

#ifdef LIMITS
constant float limits[2] = {1.0f, INFINITY};
kernel void look_up_limit(global int *out) { out[GID] = isinf(limits[GID]); }
#endif

#ifdef PAIRS
kernel void private_pairs(global long2 *out) {
    long2 pairs[3] = {(long2)(1), (long2)(6), (long2)(1)};
    *out = pairs[1];
}
#endif

#ifdef BY_VALUE
struct Inner { float real; };
struct Outer { short count; struct Inner inner; };
int change(struct Outer copy) {
    copy.count = 1;
    return 1;
}
kernel void pass_struct(global short *out) {
    struct Outer outer = {0, {1.0f}};
    change(outer);
    *out = outer.count;
}
#endif

#ifdef STORED
kernel void add_between_stores(global uint *counter, global uint *out) {
    *counter = 1;
    const uint old = atomic_add(counter, 1);
    *counter = 1;
    *out = old;
}
#endif
