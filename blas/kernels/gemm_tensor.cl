#if TENSOR
// NVIDIA's tensor cores, through inline PTX. A warp is 8 x 4 work-items, as in the result of an
// mma instruction, and owns (8 * TM) x (4 * TN) sums. Halves are summed in single precision.
//
// cp.async copies slabs to local memory in chunks of 16 bytes, as they lie in global memory, and
// pads the edges with zeros. BUFFERS slabs are there or on their way. The copies go through the
// first-level cache (.ca): past it, an H100 multiplies a quarter slower.

#define CHUNK (128 / PRECISION)
// The depth of one instruction.
#if PRECISION == 64
#define DEPTH 8
typedef double operand;
#else
#define DEPTH 16
typedef uint operand;
#endif

#define A_ALONG_K (!TRANS_A)
#define B_ALONG_K TRANS_B
#define CHUNKS(width) ((width) * BK / CHUNK)
#define ROW_CHUNKS(width, along_k) (((along_k) ? BK : (width)) / CHUNK)
#define SLAB (CHUNKS(BM) + CHUNKS(BN))
#define DECLARE_SLABS __local uint4 slabs[BUFFERS * SLAB];
typedef __local uint4 *slabs_pointer;

// A row's chunks are permuted by this, so that the rows which a warp reads together lie in
// different banks.
INLINE uint twist(uint row, uint row_chunks, bool along_k) {
#if PRECISION == 64
    return !along_k ? row % 8 : row_chunks >= 8 ? row % 2 * 4 : 0;
#else
    return row_chunks >= 8 ? row % 8 : row * row_chunks / 8 % row_chunks;
#endif
}

// Starts copying the slab of one operand that begins at `from`. `depth` of k is left from there.
INLINE void fetch(slabs_pointer slab, const __global real *from, int pitch, int extent, int depth,
                  bool aligned, int width, bool along_k) {
    const uint id = get_local_id(0), row_chunks = ROW_CHUNKS(width, along_k), step = ITEMS / row_chunks;
    const int row = id / row_chunks, chunk = id % row_chunks;
    const int rows = (along_k ? extent : depth) - row;
    const int count = clamp((along_k ? depth : extent) - chunk * CHUNK, 0, CHUNK);
    const __global RAW *p = (const __global RAW *)from + (size_t)row * pitch + chunk * CHUNK;
    const int loads = (CHUNKS(width) + ITEMS - 1) / ITEMS;
    if (CHUNKS(width) < ITEMS && id >= CHUNKS(width)) return;
    if (aligned) {
        UNROLLED(i, (CHUNKS(BM) + CHUNKS(BN) + ITEMS - 1) / ITEMS) if (i < loads) {
            const uint own = row + i * step % 8;
            const uint to = (uint)(size_t)(slab + (row * row_chunks + (chunk ^ twist(own, row_chunks, along_k))));
            const uint bytes = (int)(i * step) < rows ? count * sizeof(RAW) : 0;
            __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                         :: "r"(to + i * ITEMS * 16), "l"(p + (size_t)(i * step) * pitch), "r"(bytes));
        }
    } else {
        ROLLED(i, loads) {
            union { uint4 all; RAW at[CHUNK]; } x;
            const int there = (int)(i * step) < rows ? count : 0;
            UNROLLED(e, CHUNK) x.at[e] = e < there ? p[(size_t)(i * step) * pitch + e] : (RAW)0;
            const uint own = row + i * step;
            slab[own * row_chunks + (chunk ^ twist(own, row_chunks, along_k))] = x.all;
        }
    }
}

// Past the end of k it reads nothing, and gives zeros.
INLINE void fetch_both(const block p, slabs_pointer slab, int k0, bool aligned) {
    const __global real *a = p.a + (A_ALONG_K ? (size_t)k0 : (size_t)k0 * p.lda);
    const __global real *b = p.b + (B_ALONG_K ? (size_t)k0 : (size_t)k0 * p.ldb);
    fetch(slab, a, p.lda, p.m, p.k - k0, aligned, BM, A_ALONG_K);
    fetch(slab + CHUNKS(BM), b, p.ldb, p.n, p.k - k0, aligned, BN, B_ALONG_K);
    if (aligned) __asm__ volatile("cp.async.commit_group;");
}

// Reads 16 rows of A or columns of B, from `first` + 16 * `tile` on, for one instruction's depth.
// at[0] and at[1] are the two halves of those for the first half of the depth, and then likewise.
INLINE void read_tile(operand *at, slabs_pointer slab, uint first, uint tile, uint step, int width,
                      bool along_k) {
    const uint lane = get_local_id(0) % 32, row_chunks = ROW_CHUNKS(width, along_k);
#if PRECISION == 16
    const uint across = lane / 8 % 2, deep = lane / 16;
    const uint row = along_k ? first + across * 8 + lane % 8 : deep * 8 + lane % 8;
    const uint chunk = (along_k ? deep : first / 8 + across) ^ twist(lane % 8, row_chunks, along_k);
    const uint from = (uint)(size_t)slab + (row * row_chunks + (chunk ^ 2 * (along_k ? step : tile))) * 16
        + (along_k ? tile : step) * 16 * row_chunks * 16;
    if (along_k) {
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(at[0]), "=r"(at[1]), "=r"(at[2]), "=r"(at[3]) : "r"(from));
    } else {
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(at[0]), "=r"(at[1]), "=r"(at[2]), "=r"(at[3]) : "r"(from));
    }
#else
    // A lane takes two neighbours along k, where the instruction means two that are four apart.
    // A and B agree in that, so the sum is the same.
    const uint group = lane / 4, pair = lane % 4;
    UNROLLED(half_of_tile, 2) {
        const uint across = 16 * tile + 8 * half_of_tile;
        if (along_k) {
            const uint chunk = pair ^ twist(group, row_chunks, along_k) ^ 4 * step;
            const __local double2 *from = (const __local double2 *)slab + ((first + group) * row_chunks + chunk);
            const double2 both = from[across * row_chunks];
            at[half_of_tile] = both.x;
            at[half_of_tile + 2] = both.y;
        } else {
            UNROLLED(deep, 2) {
                const uint row = 2 * pair + deep;
                const uint chunk = (first + group) / 2 ^ twist(row, row_chunks, along_k) ^ across / 2 % 8;
                const __local double *from = (const __local double *)(slab + (row * row_chunks + chunk)) + group % 2;
                at[half_of_tile + 2 * deep] = from[2 * (step * DEPTH * row_chunks + across / 16 * 8)];
            }
        }
    }
#endif
}

typedef struct { operand a[TM / 2][4], b[TN / 4][4]; } operands;

INLINE void read_step(operands *to, slabs_pointer slab, int step, int row, int column) {
    UNROLLED(i, TM / 2) read_tile(to->a[i], slab, row, i, step, BM, A_ALONG_K);
    UNROLLED(j, TN / 4) read_tile(to->b[j], slab + CHUNKS(BM), column, j, step, BN, B_ALONG_K);
}

INLINE void multiply(vec sum[TM][TN / 2], const operands *from) {
    UNROLLED(i, TM / 2) UNROLLED(j, TN / 2) {
        const operand *a = from->a[i], b0 = from->b[j / 2][j % 2], b1 = from->b[j / 2][j % 2 + 2];
        scalar c0 = sum[2 * i][j].x, c1 = sum[2 * i][j].y, c2 = sum[2 * i + 1][j].x, c3 = sum[2 * i + 1][j].y;
#if PRECISION == 16
        __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
        __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b0), "d"(b1));
#endif
        sum[2 * i][j] = (vec)(c0, c1);
        sum[2 * i + 1][j] = (vec)(c2, c3);
    }
}

#define WAIT_FOR_ALL_BUT(slabs) \
    __asm__ volatile("cp.async.wait_group %0;" :: "n"(slabs) : "memory"); \
    barrier(CLK_LOCAL_MEM_FENCE)

#define STEPS (BK / DEPTH)

// The loop has no branch but at its barrier, so that copies and reads can go between the multiplies.
INLINE void multiply_aligned(const block p, slabs_pointer slabs, vec sum[TM][TN / 2], int row, int column) {
    ROLLED(buffer, BUFFERS) fetch_both(p, slabs + buffer * SLAB, buffer * BK, true);
    WAIT_FOR_ALL_BUT(BUFFERS - 1);

    // Each step's operands are read during the step before.
    operands even, odd;
    read_step(&even, slabs, 0, row, column);
    int current = 0;
    #pragma unroll 1
    for (int k0 = 0; k0 < p.k;) {
        UNROLLED(turn, STEPS < 2 ? 2 : STEPS) {
            const int next = (turn + 1) % STEPS, free = current;
            if (next == 0) {
                // Everyone has read all of this slab, so its buffer is free.
                WAIT_FOR_ALL_BUT(BUFFERS - 2);
                current = current == (BUFFERS - 1) * SLAB ? 0 : current + SLAB;
            }
            read_step(turn % 2 ? &even : &odd, slabs + current, next, row, column);
            if (next == 0) {
                fetch_both(p, slabs + free, k0 + BUFFERS * BK, true);
                k0 += BK;
            }
            multiply(sum, turn % 2 ? &odd : &even);
        }
    }
    WAIT_FOR_ALL_BUT(0);
}

INLINE void multiply_unaligned(const block p, slabs_pointer slabs, vec sum[TM][TN / 2], int row, int column) {
    ROLLED(slab, (p.k - 1) / BK + 1) {
        const slabs_pointer own = slabs + slab % 2 * SLAB;
        fetch_both(p, own, slab * BK, false);
        barrier(CLK_LOCAL_MEM_FENCE);
        ROLLED(step, STEPS) {
            operands now;
            read_step(&now, own, step, row, column);
            multiply(sum, &now);
        }
    }
}

INLINE void multiply_block(const block p, slabs_pointer slabs) {
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const int row = warp % (ITEMS_M / 8) * 8 * TM, column = warp / (ITEMS_M / 8) * 4 * TN;
    vec sum[TM][TN / 2];
    UNROLLED(i, TM) UNROLLED(j, TN / 2) sum[i][j] = 0;
    if (is_aligned(p.a, p.lda, CHUNK) && is_aligned(p.b, p.ldb, CHUNK)) {
        multiply_aligned(p, slabs, sum, row, column);
    } else {
        multiply_unaligned(p, slabs, sum, row, column);
    }
    store_sums(p, sum, row + lane / 4, column + lane % 4 * 2);
}
#endif
