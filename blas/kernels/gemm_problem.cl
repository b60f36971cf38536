// C = alpha * A * B + beta * C, on matrices that are stored by rows, for any m, n, k >= 1.
//
// With TRANS_A, A is stored as k by m, and with TRANS_B, B as n by k. With STRIDED the kernels
// also take leading dimensions, and the strides and the size of a batch. With GENERAL they take
// offsets and the transposes too, and read the latter unless the macros are given.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// `real` is what the buffers hold and `scalar` what we compute in. RAW carries a `real`
// unconverted: converting a half on arrival would wait for the load we are trying to hide.
#if PRECISION == 16
typedef half real;
#define SCALAR float
#define RAW ushort
#define LOAD(p) vload_half(0, p)
#define STORE(x, p) vstore_half(x, 0, p)
#else
#if PRECISION == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SCALAR double
#else
#define SCALAR float
#endif
typedef SCALAR real;
#define RAW SCALAR
#define LOAD(p) (*(p))
#define STORE(x, p) (*(p) = (x))
#endif
typedef SCALAR scalar;

#if VEC == 1
#define WIDE(name) name
#else
#define WIDE(name) JOIN(name, VEC)
#endif
typedef WIDE(SCALAR) vec;
typedef union { vec all; scalar at[VEC]; } lanes;

// Arrays stay in registers only if every index is a constant.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
// Left alone, compilers unroll and vectorise copying loops, which only slows the build.
#define ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)
#define INLINE static inline __attribute__((always_inline))

// One block of C, for a stretch of k. The pointers are at the block's first elements.
typedef struct {
    // What is left of the matrices from there on, which may be more than the block.
    int m, n;
    int k, lda, ldb, ldc;
    bool trans_a, trans_b;
    scalar alpha, beta;
    const __global real *a, *b;
    __global real *c;
    // If the stretch is not all of k, the block's bare sums go here, by rows, and not to C.
    bool is_part;
    __global scalar *part;
} block;
