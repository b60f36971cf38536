// A matrix-vector product with 4-bit weights, as language models use.
// A block holds 32 weights. Byte k has weight k in its low half, and weight k + 16 in its high half.
typedef struct {
    float scale;
    uchar weights[16];
} Block;

#define BLOCKS (COLUMNS / 32)

// LANES work-items share a row, and a group has GROUP_ROWS rows.
kernel void multiply(global const Block *matrix, global const float *x, global float *y) {
    local float partial[GROUP_ROWS][LANES];
    const int lane = get_local_id(0), row = get_global_id(1);
    float16 sums = 0;
    for (int b = lane; b < BLOCKS; b += LANES) {
        global const Block *block = &matrix[row * BLOCKS + b];
        const uchar16 both = vload16(0, block->weights);
        const float16 low = convert_float16(both & (uchar)15) - 8, high = convert_float16(both >> (uchar)4) - 8;
        sums += block->scale * (low * vload16(2 * b, x) + high * vload16(2 * b + 1, x));
    }
    const float8 folded = sums.lo + sums.hi;
    partial[get_local_id(1)][lane] = dot(folded.lo + folded.hi, (float4)1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0) {
        float sum = 0;
        for (int k = 0; k < LANES; k++) {
            sum += partial[get_local_id(1)][k];
        }
        y[row] = sum;
    }
}

kernel void multiply_plainly(global const Block *matrix, global const float *x, global float *y) {
    const int row = get_global_id(0);
    float sum = 0;
    for (int column = 0; column < COLUMNS; column++) {
        global const Block *block = &matrix[row * BLOCKS + column / 32];
        const int weight = block->weights[column % 16] >> (column % 32 / 16 * 4) & 15;
        sum += block->scale * (weight - 8) * x[column];
    }
    y[row] = sum;
}
