#define GID get_global_id(0)
// Writes one input's conversions to nearest even, towards zero, upwards and downwards.
#define EACH_MODE(to) \
    out[4 * GID] = convert_##to##_rte(in[GID]); \
    out[4 * GID + 1] = convert_##to##_rtz(in[GID]); \
    out[4 * GID + 2] = convert_##to##_rtp(in[GID]); \
    out[4 * GID + 3] = convert_##to##_rtn(in[GID]);

kernel void float_to_int(global const float *in, global int *out) { EACH_MODE(int) }
kernel void int_to_float(global const int *in, global float *out) { EACH_MODE(float) }

kernel void saturate_int(global const float *in, global int *out) { out[GID] = convert_int_sat(in[GID]); }

kernel void narrow(global const int8 *in, global char8 *out, global uchar8 *positive) {
    *out = convert_char8_sat(*in);
    *positive = convert_uchar8_sat(*in);
}

kernel void reinterpret(global const float2 *in, global uint2 *out) { *out = as_uint2(-*in); }

// A device of the embedded profile may not be able to build these.
#ifdef WIDE
kernel void ulong_to_float(global const ulong *in, global float *out) { EACH_MODE(float) }
kernel void saturate_ulong(global const float *in, global ulong *out) { out[GID] = convert_ulong_sat(in[GID]); }
kernel void change_sign(global const long *in, global uint *out) { out[GID] = convert_uint_sat(in[GID]); }

kernel void widen(global const char4 *in, global long4 *out) { out[GID] = convert_long4(in[GID]); }
#endif
