// The accuracy routine defines REAL as a type, and CALL as a function of x and y.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#define divide(x, y) ((x) / (y))

kernel void evaluate(global const REAL *xs, global const REAL *ys, global REAL *out) {
    const REAL x = xs[get_global_id(0)], y = ys[get_global_id(0)];
    out[get_global_id(0)] = CALL;
}
