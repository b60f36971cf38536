#define GID get_global_id(0)

#if defined(ERROR_DIRECTIVE)
#error this text must reach the build log
#elif defined(WRITE_TO_CONSTANT)
kernel void overwrite(constant int *table) { table[0] = 1; }
#endif

kernel void swizzle(global const int8 *in, global int8 *out) {
    int8 v = *in;
    v.even = v.s7531;
    v.s13 = v.hi.lo + v.lo.xx;
    *out = v;
}

kernel void shuffle_two(global const int4 *in, global const uint4 *mask, global int4 *out) {
    *out = shuffle2(in[0], in[1], *mask);
}

// A vector comparison gives -1 for true, and select looks at the top bit alone.
kernel void compare_and_select(global const int4 *in, global int4 *out) {
    out[0] = in[0] > 0;
    out[1] = select((int4)(10), (int4)(20), in[0]);
}

kernel void shift(global const uint *in, global uint *out) {
    out[2 * GID] = 3u << in[GID];
    out[2 * GID + 1] = rotate(0x80000001u, in[GID]);
}

kernel void saturate(global const int *in, global int *out) {
    const int a = in[2 * GID], b = in[2 * GID + 1];
    vstore4((int4)(add_sat(a, b), sub_sat(a, b), hadd(a, b), mad_sat(a, b, 1)), GID, out);
}

#if __OPENCL_C_VERSION__ >= 120
kernel void count_bits(global const ushort *in, global ushort *out) {
    vstore2((ushort2)(clz(in[GID]), popcount(in[GID])), GID, out);
}
#endif

constant short primes[6] = {2, 3, 5, 7, 11, 13};
kernel void look_up(constant int *order, global int *out) { out[GID] = primes[order[GID]]; }

#ifdef FROM_OPTIONS
kernel void macro_option(global int *out) { out[0] = FROM_OPTIONS; }
#endif

// A device of the embedded profile may not be able to build these.
#ifdef WIDE
kernel void wide_products(global const long *in, global long *out) {
    const long a = in[2 * GID], b = in[2 * GID + 1];
    vstore3((long3)(mul_hi(a, b), a / b, a % b), GID, out);
}
#endif
