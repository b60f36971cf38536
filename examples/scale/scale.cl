// Multiplies an array by a factor. Each work-item handles STEP neighbouring elements.
kernel void scale(float factor, global float *data) {
    const size_t first = get_global_id(0) * STEP;
    for (int k = 0; k < STEP; k++) {
        data[first + k] *= factor;
    }
}

// The same, written as plainly as possible. It gives the right answer.
kernel void scale_plainly(float factor, global float *data) {
    data[get_global_id(0)] *= factor;
}
