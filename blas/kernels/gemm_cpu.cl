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

// Copies up to VEC elements: the first `count`, then zeros.
INLINE void pack(lanes *to, const __global real *p, int count) {
    if (count >= VEC) {
        to->all = LOAD_VEC(p);
    } else {
        to->all = 0;
        ROLLED(e, count) to->at[e] = LOAD(p + e);
    }
}

// Turns VEC rows of VEC elements into as many columns. Each round deals the even and the odd elements apart.
INLINE void transpose(lanes *square) {
    UNROLLED(round, VEC == 16 ? 4 : VEC == 8 ? 3 : 2) {
        vec dealt[VEC];
        UNROLLED(i, VEC / 2) {
            dealt[i] = (vec)(square[2 * i].all.even, square[2 * i + 1].all.even);
            dealt[VEC / 2 + i] = (vec)(square[2 * i].all.odd, square[2 * i + 1].all.odd);
        }
        UNROLLED(i, VEC) square[i].all = dealt[i];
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
    // A transposed A has a row of the tile's elements for each step, and any other a row for each of the tile's.
    lanes a_rows[(MR + VEC - 1) / VEC * KC];

    const int rows = min(BM, p.m), cols = min(BN, p.n);
    const int tiles_m = (rows + MR - 1) / MR;
    const int tiles_n = (cols + NR - 1) / NR;
    const int a_across = (MR + VEC - 1) / VEC;
    const int a_down = p.trans_a ? 1 : KC, a_deep = p.trans_a ? a_across * VEC : 1;

    ROLLED(slab, (p.k - 1) / KC + 1) {
        const int k0 = slab * KC;
        const int depth = min(KC, p.k - k0);

        if (p.trans_b) {
            ROLLED(v, tiles_n * NV) ROLLED(deep, (depth + VEC - 1) / VEC) {
                lanes square[VEC];
                // Columns beyond the matrix repeat its last; their sums are never stored.
                ROLLED(e, VEC) {
                    pack(&square[e], p.b + (size_t)min(v * VEC + e, cols - 1) * p.ldb + k0 + deep * VEC, depth - deep * VEC);
                }
                transpose(square);
                UNROLLED(e, VEC) b_slab[v / NV][deep * VEC + e][v % NV] = square[e];
            }
        } else {
            ROLLED(step, depth) ROLLED(tn, tiles_n) UNROLLED(j, NV) {
                const int col = tn * NR + j * VEC;
                pack(&b_slab[tn][step][j], p.b + (size_t)(k0 + step) * p.ldb + col, cols - col);
            }
        }

        ROLLED(tm, tiles_m) {
            if (p.trans_a) {
                ROLLED(step, depth) UNROLLED(v, (MR + VEC - 1) / VEC) {
                    const int row = tm * MR + v * VEC;
                    pack(&a_rows[step * a_across + v], p.a + (size_t)(k0 + step) * p.lda + row, p.m - row);
                }
            } else {
                // Rows beyond the matrix repeat its last.
                ROLLED(i, MR) ROLLED(v, (depth + VEC - 1) / VEC) {
                    const __global real *from = p.a + (size_t)min(tm * MR + i, rows - 1) * p.lda + k0;
                    pack(&a_rows[i * (KC / VEC) + v], from + v * VEC, depth - v * VEC);
                }
            }

            ROLLED(tn, tiles_n) {
                vec sum[MR][NV];
                UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = 0;
                if (slab > 0) {
                    UNROLLED(i, MR) UNROLLED(j, NV) sum[i][j] = sums[tm * MR + i][tn * NV + j].all;
                }
                ROLLED(step, depth) UNROLLED(i, MR) {
                    const scalar x = ((const scalar *)a_rows)[i * a_down + step * a_deep];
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
