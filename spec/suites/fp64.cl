#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define GID get_global_id(0)

kernel void arithmetic(global const double *in, global double *out) {
    const double a = in[2 * GID], b = in[2 * GID + 1];
    out[2 * GID] = a + b;
    out[2 * GID + 1] = a * b;
}

kernel void fused(global const double *in, global double *out) { *out = fma(in[0], in[1], in[2]); }

kernel void to_float(global const double *in, global float *out) {
    const double x = in[GID];
    vstore4((float4)(convert_float_rte(x), convert_float_rtz(x), convert_float_rtp(x), convert_float_rtn(x)), GID, out);
}
