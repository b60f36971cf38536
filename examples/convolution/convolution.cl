// A 2-D convolution. The input has a border of SIDE - 1 pixels, so no index needs a check.
#define PITCH (W + SIDE - 1)

kernel void convolve(global const float *in, constant float *weights, global float *out) {
    const int x = get_global_id(0), y = get_global_id(1) * ROWS;
#if USE_LOCAL
    // The group's part of the input is read from global memory only once.
    local float tile[GROUP_Y * ROWS + SIDE - 1][GROUP_X + SIDE - 1];
    const int left = get_group_id(0) * GROUP_X, top = get_group_id(1) * GROUP_Y * ROWS;
    for (int row = get_local_id(1); row < GROUP_Y * ROWS + SIDE - 1; row += GROUP_Y) {
        for (int column = get_local_id(0); column < GROUP_X + SIDE - 1; column += GROUP_X) {
            tile[row][column] = in[(top + row) * PITCH + left + column];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#define PIXEL(row, column) tile[(row) - top][(column) - left]
#else
#define PIXEL(row, column) in[(row) * PITCH + (column)]
#endif
    float sums[ROWS] = {0};
    for (int j = 0; j < SIDE; j++) {
        for (int i = 0; i < SIDE; i++) {
            for (int row = 0; row < ROWS; row++) {
                sums[row] += PIXEL(y + row + j, x + i) * weights[j * SIDE + i];
            }
        }
    }
    for (int row = 0; row < ROWS; row++) {
        out[(y + row) * W + x] = sums[row];
    }
}

kernel void convolve_plainly(global const float *in, constant float *weights, global float *out) {
    const int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < SIDE * SIDE; k++) {
        sum += in[(y + k / SIDE) * PITCH + x + k % SIDE] * weights[k];
    }
    out[y * W + x] = sum;
}
