#if !TENSOR
// The work-group walks along k in slabs of BK, staged in local memory. The loop is pipelined
// twice: the next slab is in flight from global memory while this one is multiplied, and the next
// step's operands are in flight from local memory while this step's are.
//
// Edges cost the main loop almost nothing. Rows and columns beyond the matrix are clamped to
// real ones, and their sums are never stored. The one slab that k may cut short is taken
// first, before the loop. gemm_gpu.toml describes the tunables.

// An operand is read ALONG_K where k is the index that runs fastest in its memory.
#define A_ALONG_K (!TRANS_A)
#define B_ALONG_K TRANS_B

// In local memory each step of k has a row of vectors. An operand that is read along k is
// transposed on its way there, and a spare vector spreads those writes over the banks.
#define PITCH(width, along_k) ((width) / VEC + (along_k))
#define A_PITCH PITCH(BM, A_ALONG_K)
#define B_PITCH PITCH(BN, B_ALONG_K)
#define SLAB (BK * (A_PITCH + B_PITCH))
#define DECLARE_SLABS __local vec slabs[BUFFERS * SLAB];
typedef __local vec *slabs_pointer;

// Each work-item copies LOADS vectors of a slab, in one column and STEP rows apart. Where a slab
// has fewer vectors than the group has work-items, several copy the same one.
#define LOADS(width) (((width) * BK / VEC + ITEMS - 1) / ITEMS)
#define ROW_VECTORS(width, along_k) (((along_k) ? BK : (width)) / VEC)
#define STEP(width, along_k) (ITEMS / ROW_VECTORS(width, along_k))
#define MOST_LOADS (LOADS(BM) > LOADS(BN) ? LOADS(BM) : LOADS(BN))

// A work-item's share in copying one operand. Its functions are given constants for `width` and
// `along_k`, so that only one way of reading is compiled for each operand.
typedef struct {
    const __global RAW *from[MOST_LOADS];
    raw_vec next[MOST_LOADS];
    // Its first vector's place in the slab, as the operand lies in memory.
    int row, column;
    // Across k: how many elements the matrix has from there on.
    int count;
} copier;

#define EACH_LOAD(i, width) UNROLLED(i, MOST_LOADS) if (i < LOADS(width))

// It starts with the slab at `last`, of which `depth` is there, padded with zeros.
INLINE void start_copy(copier *to, const __global real *matrix, int pitch, int extent, int last,
                       int depth, int width, bool along_k) {
    const uint id = get_local_id(0) % (width * BK / VEC);
    to->row = id / ROW_VECTORS(width, along_k);
    to->column = id % ROW_VECTORS(width, along_k) * VEC;
    const int step = STEP(width, along_k);
    if (along_k) {
        EACH_LOAD(i, width) {
            const int row = min(to->row + i * step, extent - 1);
            to->from[i] = (const __global RAW *)matrix + (size_t)row * pitch + to->column;
            to->next[i] = load_some(to->from[i] + last, depth - to->column);
        }
    } else {
        const int column = min(to->column, (extent - 1) / VEC * VEC);
        to->from[0] = (const __global RAW *)matrix + (size_t)to->row * pitch + column;
        to->count = extent - column;
        EACH_LOAD(i, width) {
            const int count = to->row + i * step < depth ? to->count : 0;
            to->next[i] = load_some(to->from[0] + (size_t)(last + i * step) * pitch, count);
        }
    }
}

// For a full slab that is not the last, so a vector may reach past its row's end.
INLINE void fetch(copier *to, int pitch, bool aligned, int width, bool along_k) {
    EACH_LOAD(i, width) {
        const __global RAW *p =
            along_k ? to->from[i] : to->from[0] + (size_t)pitch * (i * STEP(width, along_k));
        to->next[i] = aligned ? *(const __global raw_vec *)p : load_some(p, along_k ? VEC : to->count);
    }
}

INLINE void advance(copier *to, int pitch, int width, bool along_k) {
    if (along_k) {
        EACH_LOAD(i, width) to->from[i] += BK;
    } else {
        to->from[0] += (size_t)pitch * BK;
    }
}

INLINE void stage(__local vec *slab, const copier *from, int width, bool along_k) {
    __local scalar *to = (__local scalar *)(slab + from->column * PITCH(width, along_k)) + from->row;
    EACH_LOAD(i, width) {
        lanes x;
        x.all = widen(from->next[i]);
        if (along_k) {
            UNROLLED(e, VEC) to[e * PITCH(width, along_k) * VEC + i * STEP(width, along_k)] = x.at[e];
        } else {
            (slab + get_local_id(0) % (width * BK / VEC))[i * ITEMS] = x.all;
        }
    }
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

INLINE void multiply_block(const block p, slabs_pointer slabs) {
    // Consecutive work-items fill a strip WARP_N wide, so a warp covers a compact patch of the
    // block and reads few distinct operands. Only speed depends on the warp's real size.
    const uint id = get_local_id(0);
    const int x = id / (WARP_N * ITEMS_M) * WARP_N + id % WARP_N;
    const int y = id / WARP_N % ITEMS_M;
    const bool aligned = is_aligned(p.a, p.lda, VEC) && is_aligned(p.b, p.ldb, VEC);

    const int last = (p.k - 1) / BK * BK;
    copier a, b;
    start_copy(&a, p.a, p.lda, p.m, last, p.k - last, BM, A_ALONG_K);
    start_copy(&b, p.b, p.ldb, p.n, last, p.k - last, BN, B_ALONG_K);
    stage(slabs, &a, BM, A_ALONG_K);
    stage(slabs + BK * A_PITCH, &b, BN, B_ALONG_K);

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
                fetch(&a, p.lda, true, BM, A_ALONG_K);
                fetch(&b, p.ldb, true, BN, B_ALONG_K);
            } else {
                fetch(&a, p.lda, false, BM, A_ALONG_K);
                fetch(&b, p.ldb, false, BN, B_ALONG_K);
            }
        }
        advance(&a, p.lda, BM, A_ALONG_K);
        advance(&b, p.ldb, BN, B_ALONG_K);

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
        stage(slabs + current, &a, BM, A_ALONG_K);
        stage(slabs + current + BK * A_PITCH, &b, BN, B_ALONG_K);
    }
    multiply(sum, &odd);
    store_sums(p, sum, y * VEC, x * VEC);
}
#endif
