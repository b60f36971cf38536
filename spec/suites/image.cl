#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define Z ((int)get_global_id(2))
#define AT ((Z * get_global_size(1) + Y) * get_global_size(0) + X)

constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
constant sampler_t linear = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

uint word_of(uint4 pixel) { return pixel.x | pixel.y << 8 | pixel.z << 16 | pixel.w << 24; }

kernel void read_flat(read_only image2d_t image, global uint *out) {
    out[Y * get_image_width(image) + X] = word_of(read_imageui(image, edge, (int2)(X, Y)));
}

#ifndef NO_VOLUMES
kernel void read_volume(read_only image3d_t image, global uint *out) {
    out[AT] = word_of(read_imageui(image, edge, (int4)(X, Y, Z, 0)));
}
#endif

kernel void read_array(read_only image2d_array_t image, global uint *out) {
    out[AT] = word_of(read_imageui(image, edge, (int4)(X, Y, Z, 0)));
}

kernel void write_flat(write_only image2d_t image, global const uint *in) {
    write_imageui(image, (int2)(X, Y), (uint4)(in[AT]) >> (uint4)(0, 8, 16, 24) & 255u);
}

kernel void read_outside(read_only image2d_t image, global uint *out) {
    const uint at_edge = word_of(read_imageui(image, edge, (int2)(X - 3, Y)));
    const uint at_border = word_of(read_imageui(image, border, (int2)(X - 3, Y)));
    out[AT] = Z == 0 ? at_edge : at_border;
}

kernel void read_between(read_only image2d_t image, global uint *out) {
    out[AT] = convert_uint_sat_rte(255.0f * read_imagef(image, linear, (float2)(X + 1.0f, Y + 0.5f)).x);
}
