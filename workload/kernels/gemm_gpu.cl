// C = alpha * A * B + beta * C for GPUs: row-major, any m, n, k >= 1.
//
// A work-group owns a BM x BN block of C and walks along k in slabs of BK, staged in local
// memory. Each work-item keeps TM x TN sums in registers. The loop is pipelined twice: the
// next slab is in flight from global memory while this one is multiplied, and the next step's
// operands are in flight from local memory while this step's are.
//
// Edges cost the main loop almost nothing. Rows and columns beyond the matrix are clamped to
// real ones, and their sums are never stored. The one slab that k may cut short is taken
// first, before the loop. gemm_gpu.toml describes the tunables.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// `real` is what the buffers hold and `scalar` what we compute in. RAW carries a `real`
// unconverted: converting a half on arrival would wait for the load we are trying to hide.
#if PRECISION == 16
typedef half real;
#define SCALAR float
#define RAW ushort
#elif PRECISION == 32
typedef float real;
#define SCALAR float
#define RAW float
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define SCALAR double
#define RAW double
#endif

#if VEC == 1
#define WIDE(name) name
#else
#define WIDE(name) JOIN(name, VEC)
#endif

typedef SCALAR scalar;
typedef WIDE(SCALAR) vec;
typedef WIDE(RAW) raw_vec;
typedef union { vec all; scalar at[VEC]; } lanes;
typedef union { raw_vec all; RAW at[VEC]; } raw_lanes;

#define ITEMS (ITEMS_M * ITEMS_N)
#define BM (ITEMS_M * TM)
#define BN (ITEMS_N * TN)

// A slab's rows in local memory, in vectors. A's is transposed so that both operands are read
// as vectors; its spare vector spreads the transposing writes over the banks.
#define A_PITCH (BM / VEC + 1)
#define B_PITCH (BN / VEC)
#define SLAB (BK * (A_PITCH + B_PITCH))

// Each work-item copies *_LOADS vectors of a slab, in one column and *_STEP rows apart.
#define A_STEP (ITEMS / (BK / VEC))
#define B_STEP (ITEMS / (BN / VEC))
#define A_LOADS (BM / A_STEP)
#define B_LOADS (BK / B_STEP)

// Arrays stay in registers only if every index is a constant.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define INLINE static inline __attribute__((always_inline))

INLINE vec widen(raw_vec x) {
#if PRECISION == 16
    return WIDE(vload_half)(0, (const half *)&x);
#else
    return x;
#endif
}

// The first `count` elements at p, then zeros. p needs no alignment.
INLINE raw_vec load_some(const __global RAW *p, int count) {
    raw_lanes x;
    UNROLLED(e, VEC) x.at[e] = e < count ? p[e] : (RAW)0;
    return x.all;
}

// Writes a work-item's share of a slab to local memory.
INLINE void stage(__local vec *slab, uint id, const raw_vec *a_next, const raw_vec *b_next) {
    __local scalar *a_to =
        (__local scalar *)(slab + id % (BK / VEC) * VEC * A_PITCH) + id / (BK / VEC);
    UNROLLED(i, A_LOADS) {
        lanes x;
        x.all = widen(a_next[i]);
        UNROLLED(e, VEC) a_to[e * A_PITCH * VEC + i * A_STEP] = x.at[e];
    }
    __local vec *b_to = slab + id + BK * A_PITCH;
    UNROLLED(i, B_LOADS) b_to[i * ITEMS] = widen(b_next[i]);
}

// One step's operands. A work-item's vectors are interleaved with its neighbours', so that
// neighbours read adjacent addresses.
typedef struct { lanes a[TM / VEC], b[TN / VEC]; } operands;

INLINE void read_step(operands *to, const __local vec *slab, int step, int y, int x) {
    // With x and y in the pointers the offsets are constants. Inside the index, NVIDIA's
    // compiler spends a register and two instructions on each address.
    const __local vec *a = slab + y + step * A_PITCH;
    const __local vec *b = slab + x + BK * A_PITCH + step * B_PITCH;
    UNROLLED(i, TM / VEC) to->a[i].all = a[i * ITEMS_M];
    UNROLLED(j, TN / VEC) to->b[j].all = b[j * ITEMS_N];
}

INLINE void multiply(vec sum[TM][TN / VEC], const operands *from) {
    UNROLLED(i, TM) UNROLLED(j, TN / VEC) {
        sum[i][j] += from->a[i / VEC].at[i % VEC] * from->b[j].all;
    }
}

// Scales the first `count` sums into C. `whole` promises a full, aligned vector.
INLINE void finish(__global real *c, vec sum, scalar alpha, scalar beta, int count, bool whole) {
    lanes x;
    x.all = alpha * sum;
    if (beta != 0) {
        const __global RAW *old = (const __global RAW *)c;
        x.all += beta * widen(whole ? *(const __global raw_vec *)old : load_some(old, count));
    }
#if PRECISION == 16
    if (whole) WIDE(vstore_half)(x.all, 0, c);
    else UNROLLED(e, VEC) if (e < count) vstore_half(x.at[e], e, c);
#else
    if (whole) *(__global vec *)c = x.all;
    else UNROLLED(e, VEC) if (e < count) c[e] = x.at[e];
#endif
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void gemm(const int m, const int n, const int k, const scalar alpha, const scalar beta,
          const __global real *a, const __global real *b, __global real *c) {
    __local vec slabs[BUFFERS * SLAB];
    const uint id = get_local_id(0);

    // Groups go down a band of BAND block rows before moving right, so that those running
    // together share rows of A and columns of B in the cache.
    const uint group = get_group_id(0);
    const uint per_band = BAND * ((uint)(n - 1) / BN + 1);
    const uint band = group / per_band * BAND;
    const uint height = BAND == 1 ? 1 : min((uint)BAND, (uint)(m - 1) / BM + 1 - band);
    const int row0 = (band + group % per_band % height) * BM;
    const int col0 = group % per_band / height * BN;

    // Consecutive work-items fill a strip WARP_N wide, so a warp covers a compact patch of the
    // block and reads few distinct operands. Only speed depends on the warp's real size.
    const int x = id / (WARP_N * ITEMS_M) * WARP_N + id % WARP_N;
    const int y = id / WARP_N % ITEMS_M;

    const bool aligned = (k | n) % VEC == 0;
    const int a_k = id % (BK / VEC) * VEC;
    const int b_k = id / (BN / VEC);
    const int b_col = min(col0 + (int)(id % (BN / VEC)) * VEC, (n - 1) / VEC * VEC);
    const __global RAW *a_from[A_LOADS];
    UNROLLED(i, A_LOADS) {
        const int row = min(row0 + (int)(id / (BK / VEC)) + i * A_STEP, m - 1);
        a_from[i] = (const __global RAW *)a + (size_t)row * k + a_k;
    }
    const __global RAW *b_from = (const __global RAW *)b + (size_t)b_k * n + b_col;

    // The last slab goes first, padded with zeros, which leaves only full ones for the loop.
    const int last = (k - 1) / BK * BK;
    raw_vec a_next[A_LOADS], b_next[B_LOADS];
    UNROLLED(i, A_LOADS) a_next[i] = load_some(a_from[i] + last, k - last - a_k);
    UNROLLED(i, B_LOADS) {
        const int count = b_k + i * B_STEP < k - last ? n - b_col : 0;
        b_next[i] = load_some(b_from + (size_t)(last + i * B_STEP) * n, count);
    }
    stage(slabs, id, a_next, b_next);

    vec sum[TM][TN / VEC];
    UNROLLED(i, TM) UNROLLED(j, TN / VEC) sum[i][j] = 0;

    // A slab's last step is multiplied in the next pass, where it hides the wait for the new
    // slab's first operands. The first pass has zeros in its place.
    operands even, odd;
    UNROLLED(i, TM / VEC) odd.a[i].all = 0;
    UNROLLED(j, TN / VEC) odd.b[j].all = 0;

    int current = 0;
    #pragma unroll 1
    for (int left = last; left >= 0; left -= BK) {
        barrier(CLK_LOCAL_MEM_FENCE);
        read_step(&even, slabs + current, 0, y, x);

        if (left > 0) {
            if (aligned) {
                UNROLLED(i, A_LOADS) a_next[i] = *(const __global raw_vec *)a_from[i];
                UNROLLED(i, B_LOADS) {
                    b_next[i] = *(const __global raw_vec *)(b_from + (size_t)n * (i * B_STEP));
                }
            } else {
                UNROLLED(i, A_LOADS) a_next[i] = load_some(a_from[i], VEC);
                UNROLLED(i, B_LOADS) {
                    b_next[i] = load_some(b_from + (size_t)n * (i * B_STEP), n - b_col);
                }
            }
        }
        UNROLLED(i, A_LOADS) a_from[i] += BK;
        b_from += (size_t)n * BK;

        multiply(sum, &odd);
#if UNROLL
        #pragma unroll
#else
        #pragma unroll 1
#endif
        for (int step = 1; step < BK - 1; step += 2) {
            read_step(&odd, slabs + current, step, y, x);
            multiply(sum, &even);
            read_step(&even, slabs + current, step + 1, y, x);
            multiply(sum, &odd);
        }
        read_step(&odd, slabs + current, BK - 1, y, x);
        multiply(sum, &even);

        // The final pass stages stale data that nobody reads, to keep the loop free of a branch.
#if BUFFERS == 1
        barrier(CLK_LOCAL_MEM_FENCE);
#else
        current = SLAB - current;
#endif
        stage(slabs + current, id, a_next, b_next);
    }
    multiply(sum, &odd);

    // Unrolling these guarded stores would add half to the build time. Instead each pass stores
    // the tile's first row and moves the others up, which keeps every index a constant.
    const int rows = m - row0 - y * VEC;
    const int cols = n - col0 - x * VEC;
    c += (size_t)(row0 + y * VEC) * n + col0 + x * VEC;
    #pragma unroll 1
    for (int i = 0; i < TM; i++) {
        UNROLLED(j, TN / VEC) {
            const int row = i / VEC * ITEMS_M * VEC + i % VEC, col = j * ITEMS_N * VEC;
            if (row < rows && col < cols) {
                finish(c + (size_t)row * n + col, sum[0][j], alpha, beta, cols - col, aligned);
            }
            UNROLLED(r, TM - 1) sum[r][j] = sum[r + 1][j];
        }
    }
}
