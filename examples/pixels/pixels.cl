// Four plain kernels with one work-item for each pixel, and nothing to tune.

kernel void grey(global const uchar *rgb, global uchar *out, int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    const int at = y * width + x;
    out[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
}

kernel void threshold(global const uchar *in, global uchar *out, int width, int height, int level) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    out[y * width + x] = in[y * width + x] > level ? 255 : 0;
}

kernel void box(global const uchar *in, global uchar *out, int width, int height, int radius) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
        }
    }
    out[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

kernel void flip(global const uchar *in, global uchar *out, int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    out[y * width + x] = in[y * width + width - 1 - x];
}
