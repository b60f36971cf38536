// Counts the elements that are not plainly right. The host judges those.
#if BITS == 64 && REAL
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double number;
#define NUMBER(p, i) as_double(p[i])
#elif BITS == 32 && REAL
typedef float number;
#define NUMBER(p, i) as_float(p[i])
#else
typedef float number;
#define NUMBER(p, i) (REAL ? vload_half(i, (const __global half *)p) : NAN)
#endif

// `found` gets the count of such elements, the sum of their indices, and the count of all elements.
__kernel void farm_check(const __global RAW *got, const __global RAW *expected, const uint count,
                         const number absolute, const number relative, __global uint *found) {
    uint odd = 0, places = 0, seen = 0;
    for (size_t i = get_global_id(0); i < count; i += get_global_size(0)) {
        const number x = NUMBER(got, i), y = NUMBER(expected, i);
        const bool is_near = isfinite(x) && isfinite(y) && fabs(x - y) < absolute + relative * fabs(y);
        if (got[i] != expected[i] && !is_near) {
            odd++;
            places += i;
        }
        seen++;
    }
    if (odd) {
        atomic_add(found, odd);
        atomic_add(found + 1, places);
    }
    atomic_add(found + 2 + get_global_id(0) % COUNTERS, seen);
}
