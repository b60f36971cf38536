// A blur of a colour image. The sampler repeats the edge's pixels beyond it.
typedef struct {
    uchar radius;
    float falloff;
} Shape;

float weight(Shape shape, int offset) {
    return exp(-shape.falloff * offset * offset);
}

// Blurs along one direction. Two of these make the whole blur.
kernel void blur_along(read_only image2d_t in, write_only image2d_t out, sampler_t edges, Shape shape,
                       int2 direction) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (any(at >= get_image_dim(out))) {
        return;
    }
    float4 sum = 0;
    float total = 0;
    for (int k = -shape.radius; k <= shape.radius; k++) {
        sum += weight(shape, k) * read_imagef(in, edges, at + k * direction);
        total += weight(shape, k);
    }
    write_imagef(out, at, sum / total);
}

kernel void blur_plainly(read_only image2d_t in, write_only image2d_t out, sampler_t edges, Shape shape) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 sum = 0;
    float total = 0;
    for (int y = -shape.radius; y <= shape.radius; y++) {
        for (int x = -shape.radius; x <= shape.radius; x++) {
            const float own = weight(shape, x) * weight(shape, y);
            sum += own * read_imagef(in, edges, at + (int2)(x, y));
            total += own;
        }
    }
    write_imagef(out, at, sum / total);
}
