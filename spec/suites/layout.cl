// The host writes bytes and the kernel reads them as types, or the other way round.
#define OFFSET(object, member) ((int)((private char *)&(object).member - (private char *)&(object)))

typedef struct { char tag; float3 position; uchar2 pair; int8 wide; } Vectors;
typedef struct __attribute__((packed)) { uchar tag; uint count; ushort small; } Packed;
typedef struct { char tag; int count __attribute__((aligned(32))); } Aligned;
typedef struct { short head; struct { char tag; int value; } items[2]; } Nested;
typedef struct { int first; char second; int2 third; } Argument;

kernel void vector_members(global int *out) {
    Vectors v;
    vstore4((int4)(OFFSET(v, position), OFFSET(v, pair), OFFSET(v, wide), (int)sizeof v), 0, out);
}

kernel void packed_members(global const Packed *in, global uint *out) {
    const size_t id = get_global_id(0);
    vstore3((uint3)((uint)in[id].tag, in[id].count, (uint)in[id].small), id, out);
}

kernel void aligned_member(global Aligned *out) { out[get_global_id(0)].count = 7; }

kernel void nested_copy(global const Nested *in, global int *out) {
    const Nested copy = in[get_global_id(0)];
    out[get_global_id(0)] = copy.items[get_global_id(0) % 2].value;
}

kernel void struct_argument(Argument given, global int *out) {
    vstore4((int4)(given.first, (int)given.second, given.third), 0, out);
}

kernel void three_components(global const int3 *in, global int *out) {
    vstore3(in[get_global_id(0)], get_global_id(0), out);
}

kernel void unaligned_vectors(global const uchar *in, global uchar *out) {
    vstore16(vload16(get_global_id(0), in + 3), get_global_id(0), out + 1);
}

kernel void union_bytes(global const uint *in, global uchar *out) {
    union { uint word; uchar bytes[4]; } both;
    both.word = in[0];
    out[get_global_id(0)] = both.bytes[get_global_id(0)];
}

// A device of the embedded profile may not be able to build these.
#ifdef WIDE
typedef struct { char tag; int count; short small; long large; } Mixed;
kernel void scalar_members(global int *out) {
    Mixed m;
    vstore4((int4)(OFFSET(m, count), OFFSET(m, small), OFFSET(m, large), (int)sizeof m), 0, out);
}

kernel void mixed_arguments(char a, long b, short2 c, float4 d, uchar e, int8 f, global long *out) {
    vstore8((long8)((long)a, b, (long)c.y, (long)d.x, (long)d.w, (long)e, (long)f.s0, (long)f.s7), 0, out);
}

// The addresses pass through volatile variables, or the compiler would assume the answer.
kernel void variable_alignment(global int *out, local char *odd, local int16 *given) {
    local char shared_byte[3];
    local long8 shared_vector[2];
    char own_byte[3];
    float16 own_vector[2];
    volatile size_t addresses[6] = {(size_t)shared_vector, (size_t)own_vector, (size_t)given,
                                    (size_t)shared_byte, (size_t)own_byte, (size_t)odd};
    for (int k = 0; k < 3; k++) out[k] = addresses[k] % 64;
}
#endif
