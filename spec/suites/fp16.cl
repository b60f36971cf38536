#define GID get_global_id(0)

// Every device can store halves; only computing with them is an extension.
kernel void load(global const half *in, global float *out) { out[GID] = vload_half(GID, in); }

kernel void store(global const float *in, global half *out) {
    vstore_half_rte(in[GID], 4 * GID, out);
    vstore_half_rtz(in[GID], 4 * GID + 1, out);
    vstore_half_rtp(in[GID], 4 * GID + 2, out);
    vstore_half_rtn(in[GID], 4 * GID + 3, out);
}

kernel void load_aligned_triples(global const half *in, global float *out) {
    vstore3(vloada_half3(GID, in), GID, out);
}

#ifdef COMPUTE
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void arithmetic(global const half4 *in, global half4 *out) {
    out[GID] = in[GID] * in[GID] - (half)0.5f;
}

kernel void to_short(global const half *in, global short *out) {
    out[GID] = convert_short_sat_rte(in[GID]);
}
#endif
