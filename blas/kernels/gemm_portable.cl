// The library's kernel for a device that was not tuned, for k = 0, and for sizes past an int.
// It has no barrier and no local memory, and runs with any number of work-items.

#define TILE 4

// `across_` is the distance between a matrix's columns, and `down_` that between its rows.
__kernel void gemm_portable(const ulong m, const ulong n, const ulong k, const ulong batch,
        const scalar alpha, const scalar beta, const __global real *a, const __global real *b, __global real *c,
        const ulong offset_a, const ulong down_a, const ulong across_a, const ulong stride_a,
        const ulong offset_b, const ulong down_b, const ulong across_b, const ulong stride_b,
        const ulong offset_c, const ulong down_c, const ulong stride_c) {
    const ulong down = (m - 1) / TILE + 1, across = (n - 1) / TILE + 1;
    for (ulong index = get_global_id(0); index < down * across * batch; index += get_global_size(0)) {
        // A tile's columns lie `across` apart, so that neighbours read and write adjacent elements.
        const ulong matrix = index / (down * across), row = index / across % down * TILE, column = index % across;
        ulong from_a[TILE], from_b[TILE];
        scalar sum[TILE][TILE];
        UNROLLED(i, TILE) {
            from_a[i] = offset_a + matrix * stride_a + min(row + i, m - 1) * down_a;
            from_b[i] = offset_b + matrix * stride_b + min(column + i * across, n - 1) * across_b;
            UNROLLED(j, TILE) sum[i][j] = 0;
        }
        for (ulong step = 0; step < k; step++) {
            scalar x[TILE], y[TILE];
            UNROLLED(i, TILE) {
                x[i] = LOAD(a + (from_a[i] + step * across_a));
                y[i] = LOAD(b + (from_b[i] + step * down_b));
            }
            UNROLLED(i, TILE) UNROLLED(j, TILE) sum[i][j] += x[i] * y[j];
        }
        UNROLLED(i, TILE) UNROLLED(j, TILE) if (row + i < m && column + j * across < n) {
            __global real *to = c + (offset_c + matrix * stride_c + (row + i) * down_c + column + j * across);
            STORE(alpha * sum[i][j] + (beta != 0 ? beta * LOAD(to) : 0), to);
        }
    }
}
