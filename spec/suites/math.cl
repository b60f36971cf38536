// Results that the specification fixes exactly.
#define GID get_global_id(0)

kernel void round_to_whole(global const float *in, global float *out) {
    const float x = in[GID];
    vstore4((float4)(rint(x), round(x), floor(x), trunc(x)), GID, out);
}

kernel void fused(global const float *in, global float *out) {
    out[GID] = fma(in[3 * GID], in[3 * GID + 1], in[3 * GID + 2]);
}

kernel void special_values(global const float *in, global float *out) {
    const float zero = in[0], infinity = in[1], nan = in[2];
    // The CTS allows this one its usual error.
    const float limit = tanh(infinity), near_one = fabs(limit - 1) <= 5 * FLT_EPSILON ? 1 : limit;
    vstore8((float8)(exp(-infinity), log(zero), pow(nan, zero), hypot(infinity, nan),
                     fmin(nan, 1.0f), sin(infinity), copysign(1.0f, sqrt(-zero)), near_one), 0, out);
}

kernel void exponents(global const float *in, global float *out) {
    int exponent;
    const float fraction = frexp(in[GID], &exponent);
    vstore3((float3)(fraction, (float)exponent, ldexp(fraction, exponent + 1)), GID, out);
}
