// On a CPU a work-group is one work-item, so it runs as plain code on one core, with explicit
// vectors and no barriers. It owns a BM x BN block of C and walks along k in slabs of KC. The slab
// of B is packed once and stays in L2; MR rows of A at a time are packed and stay in L1; an
// MR x NR tile of sums stays in registers.
//
// Packing also converts halves, transposes and pads the edges, so the inner loop sees none of that,
// and it avoids the cache conflicts of power-of-two row lengths. gemm_cpu.toml describes the tunables.

#if PRECISION == 16
#define LOAD_VEC(p) WIDE(vload_half)(0, p)
#define STORE_VEC(x, p) WIDE(vstore_half)(x, 0, p)
#else
// vloadn and vstoren move a vector in pieces on some runtimes.
typedef struct __attribute__((packed, aligned(sizeof(scalar)))) { vec all; } unaligned;
#define LOAD_VEC(p) (((const __global unaligned *)(p))->all)
#define STORE_VEC(x, p) (((__global unaligned *)(p))->all = (x))
#endif

#define NR (NV * VEC)
#define BM (MR * TILES_M)
#define BN (NR * TILES_N)
#define BK KC
#define BAND 1
// The hint stops runtimes from vectorising again across work-items.
#define GROUP_SHAPE __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(vec)))
#define DECLARE_SLABS const slabs_pointer slabs = 0;
#define FREE_SLABS
typedef int slabs_pointer;

// Copies up to VEC elements that lie `step` apart: the first `count`, then zeros.
INLINE void pack(lanes *to, const __global real *p, int count, bool is_apart, size_t step) {
    if (count >= VEC && !is_apart) {
        to->all = LOAD_VEC(p);
    } else {
        to->all = 0;
        ROLLED(e, min(count, VEC)) to->at[e] = LOAD(p + (is_apart ? e * step : e));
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

INLINE void multiply_block(const block p, slabs_pointer unused) {
    // Sums wait here between slabs rather than in C, where halves would be rounded each time.
    lanes sums[BM][TILES_N * NV];
    // The spare row keeps the panels from starting in the same cache set.
    lanes b_slab[TILES_N][KC + 1][NV];
    lanes a_rows[MR][KC / VEC];

    const int rows = min(BM, p.m), cols = min(BN, p.n);
    const int tiles_m = (rows + MR - 1) / MR;
    const int tiles_n = (cols + NR - 1) / NR;
    const size_t a_down = TRANS_A ? 1 : p.lda, a_deep = TRANS_A ? p.lda : 1;
    const size_t b_deep = TRANS_B ? 1 : p.ldb, b_across = TRANS_B ? p.ldb : 1;

    ROLLED(slab, (p.k - 1) / KC + 1) {
        const int k0 = slab * KC;
        const int depth = min(KC, p.k - k0);

        ROLLED(step, depth) {
            const __global real *from = p.b + (k0 + step) * b_deep;
            ROLLED(tn, tiles_n) UNROLLED(j, NV) {
                const int col = tn * NR + j * VEC;
                pack(&b_slab[tn][step][j], from + col * b_across, cols - col, TRANS_B, b_across);
            }
        }

        ROLLED(tm, tiles_m) {
            // Rows beyond the matrix repeat its last; their sums are never stored.
            ROLLED(i, MR) {
                const __global real *from = p.a + min(tm * MR + i, rows - 1) * a_down + k0 * a_deep;
                ROLLED(v, (depth + VEC - 1) / VEC) {
                    pack(&a_rows[i][v], from + v * VEC * a_deep, depth - v * VEC, TRANS_A, a_deep);
                }
            }

            ROLLED(tn, tiles_n) {
                vec sum[MR][NV];
                UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = 0;
                if (slab > 0) {
                    UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = sums[tm * MR + i][tn * NV + j].all;
                }
                ROLLED(step, depth) UNROLLED(i, MR) {
                    const scalar x = ((const scalar *)a_rows[i])[step];
                    UNROLLED(j, NV) sum[i][j] += x * b_slab[tn][step][j].all;
                }
                UNROLLED(i, MR) UNROLLED(j, NV) sums[tm * MR + i][tn * NV + j].all = sum[i][j];
            }
        }
    }

    ROLLED(i, rows) ROLLED(v, (cols + VEC - 1) / VEC) {
        if (p.is_part) {
            ((__global vec *)p.part)[i * (BN / VEC) + v] = sums[i][v].all;
        } else {
            finish(p.c + (size_t)i * p.ldc + v * VEC, &sums[i][v], p.alpha, p.beta, cols - v * VEC);
        }
    }
}
