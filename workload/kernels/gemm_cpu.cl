// C = alpha * A * B + beta * C for CPUs: row-major, any m, n, k >= 1.
//
// A work-group is one work-item, so it runs as plain code on one core, with explicit vectors
// and no barriers. It owns an MC x NC block of C and walks along k in slabs of KC. The slab of
// B is packed once and stays in L2; MR rows of A at a time are packed and stay in L1; an
// MR x NR tile of sums stays in registers.
//
// Packing also converts halves and pads the edges, so the inner loop sees neither, and it
// avoids the cache conflicts of power-of-two row lengths. gemm_cpu.toml describes the tunables.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// `real` is what the buffers hold and `scalar` what we compute in.
#if PRECISION == 16
typedef half real;
#define SCALAR float
#define LOAD(p) vload_half(0, p)
#define STORE(x, p) vstore_half(x, 0, p)
#define LOAD_VEC(p) JOIN(vload_half, VEC)(0, p)
#define STORE_VEC(x, p) JOIN(vstore_half, VEC)(x, 0, p)
#else
#if PRECISION == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SCALAR double
#else
#define SCALAR float
#endif
typedef SCALAR real;
#define LOAD(p) (*(p))
#define STORE(x, p) (*(p) = (x))
#define LOAD_VEC(p) JOIN(vload, VEC)(0, p)
#define STORE_VEC(x, p) JOIN(vstore, VEC)(x, 0, p)
#endif

typedef SCALAR scalar;
typedef JOIN(SCALAR, VEC) vec;
typedef union { vec all; scalar at[VEC]; } lanes;

#define NR (NV * VEC)
#define MC (MR * TILES_M)
#define NC (NR * TILES_N)

// Arrays stay in registers only if every index is a constant.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
// Left alone, compilers unroll and vectorise the copying loops, which only slows the build.
#define ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)
#define INLINE static inline __attribute__((always_inline))

// Copies up to VEC elements: the first `count` at p, then zeros. p needs no alignment.
INLINE void pack(lanes *to, const __global real *p, int count) {
    if (count >= VEC) {
        to->all = LOAD_VEC(p);
    } else {
        to->all = 0;
        ROLLED(e, count) to->at[e] = LOAD(p + e);
    }
}

// Scales up to VEC sums, the first `count`, into C.
INLINE void finish(__global real *c, const lanes *sum, scalar alpha, scalar beta, int count) {
    if (count >= VEC) {
        vec x = alpha * sum->all;
        if (beta != 0) x += beta * LOAD_VEC(c);
        STORE_VEC(x, c);
    } else {
        ROLLED(e, count) {
            scalar x = alpha * sum->at[e];
            if (beta != 0) x += beta * LOAD(c + e);
            STORE(x, c + e);
        }
    }
}

// The hint stops runtimes from vectorising again across work-items.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(vec)))
void gemm(const int m, const int n, const int k, const scalar alpha, const scalar beta,
          const __global real *a, const __global real *b, __global real *c) {
    // Sums wait here between slabs rather than in C, where halves would be rounded each time.
    lanes block[MC][TILES_N * NV];
    // The spare row keeps the panels from starting in the same cache set.
    lanes b_slab[TILES_N][KC + 1][NV];
    lanes a_rows[MR][KC / VEC];

    const int col0 = get_group_id(0) * NC;
    const int row0 = get_group_id(1) * MC;
    const int rows = min(MC, m - row0);
    const int cols = min(NC, n - col0);
    const int tiles_m = (rows + MR - 1) / MR;
    const int tiles_n = (cols + NR - 1) / NR;
    a += (size_t)row0 * k;
    b += col0;
    c += (size_t)row0 * n + col0;

    ROLLED(slab, (k - 1) / KC + 1) {
        const int k0 = slab * KC;
        const int depth = min(KC, k - k0);

        ROLLED(step, depth) {
            const __global real *from = b + (size_t)(k0 + step) * n;
            ROLLED(tn, tiles_n) UNROLLED(j, NV) {
                const int col = tn * NR + j * VEC;
                pack(&b_slab[tn][step][j], from + col, cols - col);
            }
        }

        ROLLED(tm, tiles_m) {
            // Rows beyond the matrix repeat its last; their sums are never stored.
            ROLLED(i, MR) {
                const __global real *from = a + (size_t)min(tm * MR + i, rows - 1) * k + k0;
                ROLLED(v, (depth + VEC - 1) / VEC) {
                    pack(&a_rows[i][v], from + v * VEC, depth - v * VEC);
                }
            }

            ROLLED(tn, tiles_n) {
                vec sum[MR][NV];
                UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = 0;
                if (slab > 0) {
                    UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = block[tm * MR + i][tn * NV + j].all;
                }
                ROLLED(step, depth) UNROLLED(i, MR) {
                    const scalar x = ((const scalar *)a_rows[i])[step];
                    UNROLLED(j, NV) sum[i][j] += x * b_slab[tn][step][j].all;
                }
                UNROLLED(i, MR) UNROLLED(j, NV) block[tm * MR + i][tn * NV + j].all = sum[i][j];
            }
        }
    }

    ROLLED(i, rows) ROLLED(v, (cols + VEC - 1) / VEC) {
        finish(c + (size_t)i * n + v * VEC, &block[i][v], alpha, beta, cols - v * VEC);
    }
}
