// The kernels of the routines that test the host API.
#ifndef EXTRA
#define EXTRA 0
#endif

// Two launches give another result in the other order.
kernel void advance(global uint *data, uint by) {
    data[get_global_id(0)] = 3 * data[get_global_id(0)] + by + EXTRA;
}

kernel void subtract(global uint *data, global const uint *other) {
    data[get_global_id(0)] -= other[get_global_id(0)];
}
