#if TENSOR
// NVIDIA's tensor cores, through inline PTX. A warp is 8 x 4 work-items, as in the result of an
// mma instruction, and owns (8 * TM) x (4 * TN) sums. Halves are summed in single precision.
//
// cp.async copies slabs to local memory in chunks of 16 bytes, as they lie in global memory, and
// pads the edges with zeros. BUFFERS slabs are there or on their way. The copies go through the
// first-level cache (.ca): past it, an H100 multiplies a quarter slower.
//
// Where rows are not aligned to a chunk, doubles are copied one by one. cp.async cannot copy a
// single half, so halves then pass through registers.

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

// A work-item's share in copying one operand's slab: `loads` chunks in one column, `step` rows apart.
typedef struct {
    const __global RAW *from;
    int row, chunk, step, loads;
    // How many rows the matrix has from the first on, and how many elements in each chunk.
    int rows, count;
} share;

// The slab begins at k0. Past the end of k, a share has nothing to read.
INLINE share share_of(const __global real *matrix, int pitch, int extent, int k, int k0, int width, bool along_k) {
    const uint id = get_local_id(0), row_chunks = ROW_CHUNKS(width, along_k);
    const int row = id / row_chunks, chunk = id % row_chunks;
    const share own = {
        (const __global RAW *)matrix + (along_k ? (size_t)k0 : (size_t)k0 * pitch) + (size_t)row * pitch + chunk * CHUNK,
        row, chunk, ITEMS / row_chunks, (CHUNKS(width) + ITEMS - 1) / ITEMS,
        (along_k ? extent : k - k0) - row, clamp((along_k ? k - k0 : extent) - chunk * CHUNK, 0, CHUNK)};
    return own;
}

#define MOST_LOADS ((CHUNKS(BM > BN ? BM : BN) + ITEMS - 1) / ITEMS)
#define EACH_LOAD(i, own, width) \
    if (CHUNKS(width) >= ITEMS || get_local_id(0) < CHUNKS(width)) UNROLLED(i, MOST_LOADS) if (i < own.loads)

// Where a share's chunk i goes.
INLINE slabs_pointer place_in(slabs_pointer slab, const share own, int i, int width, bool along_k) {
    const uint row_chunks = ROW_CHUNKS(width, along_k), twisted = twist(own.row + i * own.step % 8, row_chunks, along_k);
    return slab + (own.row * row_chunks + (own.chunk ^ twisted)) + i * ITEMS;
}

// Starts the copies, which pad the edges with zeros.
INLINE void fetch(slabs_pointer slab, const share own, int pitch, bool aligned, int width, bool along_k) {
    EACH_LOAD(i, own, width) {
        const uint to = (uint)(size_t)place_in(slab, own, i, width, along_k);
        const __global RAW *from = own.from + (size_t)(i * own.step) * pitch;
        const int count = i * own.step < own.rows ? own.count : 0;
        if (aligned) {
            __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "r"(count * (int)sizeof(RAW)));
        } else {
            UNROLLED(e, 2) {
                __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" :: "r"(to + 8 * e), "l"(from + e), "r"(e < count ? 8 : 0));
            }
        }
    }
}

#define SHARE_OF_A(k0) share_of(p.a, p.lda, p.m, p.k, k0, BM, A_ALONG_K)
#define SHARE_OF_B(k0) share_of(p.b, p.ldb, p.n, p.k, k0, BN, B_ALONG_K)

INLINE void fetch_both(const block p, slabs_pointer slab, int k0, bool aligned) {
    fetch(slab, SHARE_OF_A(k0), p.lda, aligned, BM, A_ALONG_K);
    fetch(slab + CHUNKS(BM), SHARE_OF_B(k0), p.ldb, aligned, BN, B_ALONG_K);
    __asm__ volatile("cp.async.commit_group;");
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
INLINE void multiply_copied(const block p, slabs_pointer slabs, vec sum[TM][TN / 2], int row, int column, bool aligned) {
    ROLLED(buffer, BUFFERS) fetch_both(p, slabs + buffer * SLAB, buffer * BK, aligned);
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
                fetch_both(p, slabs + free, k0 + BUFFERS * BK, aligned);
                k0 += BK;
            }
            multiply(sum, turn % 2 ? &odd : &even);
        }
    }
    WAIT_FOR_ALL_BUT(0);
}

#if PRECISION == 16
// The aligned words that hold a chunk of halves. It starts in the middle of the first if its address is odd.
typedef struct { uint at[5]; } words;

// No word is read that holds none of the chunk's elements.
INLINE void load_words(words *to, const share own, int pitch, int width) {
    EACH_LOAD(i, own, width) {
        const size_t from = (size_t)(own.from + (size_t)(i * own.step) * pitch);
        const int end = i * own.step < own.rows && own.count > 0 ? own.count + (int)(from / 2 % 2) : 0;
        UNROLLED(e, 5) to[i].at[e] = 2 * e < end ? ((const __global uint *)(from & ~(size_t)3))[e] : 0;
    }
}

INLINE void store_words(slabs_pointer slab, const words *from, const share own, int pitch, int width, bool along_k) {
    EACH_LOAD(i, own, width) {
        const uint shift = (uint)(size_t)(own.from + (size_t)(i * own.step) * pitch) / 2 % 2 * 16;
        union { uint4 all; uint at[4]; } chunk;
        UNROLLED(e, 4) {
            uint pair;
            __asm__("shf.r.clamp.b32 %0, %1, %2, %3;" : "=r"(pair) : "r"(from[i].at[e]), "r"(from[i].at[e + 1]), "r"(shift));
            chunk.at[e] = pair & (own.count > 2 * e + 1 ? 0xffffffffu : own.count > 2 * e ? 0xffffu : 0);
        }
        *place_in(slab, own, i, width, along_k) = chunk.all;
    }
}

// The next slab is in flight while this one is multiplied.
INLINE void multiply_loaded(const block p, slabs_pointer slabs, vec sum[TM][TN / 2], int row, int column) {
    words a[MOST_LOADS], b[MOST_LOADS];
    load_words(a, SHARE_OF_A(0), p.lda, BM);
    load_words(b, SHARE_OF_B(0), p.ldb, BN);
    ROLLED(slab, (p.k - 1) / BK + 1) {
        const slabs_pointer own = slabs + slab % 2 * SLAB;
        store_words(own, a, SHARE_OF_A(slab * BK), p.lda, BM, A_ALONG_K);
        store_words(own + CHUNKS(BM), b, SHARE_OF_B(slab * BK), p.ldb, BN, B_ALONG_K);
        load_words(a, SHARE_OF_A(slab * BK + BK), p.lda, BM);
        load_words(b, SHARE_OF_B(slab * BK + BK), p.ldb, BN);
        barrier(CLK_LOCAL_MEM_FENCE);
        ROLLED(step, STEPS) {
            operands now;
            read_step(&now, own, step, row, column);
            multiply(sum, &now);
        }
    }
}
#endif

INLINE void multiply_block(const block p, slabs_pointer slabs) {
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const int row = warp % (ITEMS_M / 8) * 8 * TM, column = warp / (ITEMS_M / 8) * 4 * TN;
    vec sum[TM][TN / 2];
    UNROLLED(i, TM) UNROLLED(j, TN / 2) sum[i][j] = 0;
    if (is_aligned(p.a, p.lda, CHUNK) && is_aligned(p.b, p.ldb, CHUNK)) {
        multiply_copied(p, slabs, sum, row, column, true);
    } else {
#if PRECISION == 16
        multiply_loaded(p, slabs, sum, row, column);
#else
        multiply_copied(p, slabs, sum, row, column, false);
#endif
    }
    store_sums(p, sum, row + lane / 4, column + lane % 4 * 2);
}
#endif
