kernel void count_digits(global const uint *numbers, global uint *counts) {
    atomic_inc(&counts[numbers[get_global_id(0)] % 10]);
}

kernel void to_bytes(global const float *levels, global uchar *bytes) {
    bytes[get_global_id(0)] = convert_uchar_sat_rte(levels[get_global_id(0)]);
}

kernel void roots(global float *values) {
    values[get_global_id(0)] = sqrt(values[get_global_id(0)]);
}
