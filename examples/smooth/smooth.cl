// One round of smoothing: each value moves towards its two neighbours.
// The group first copies its values, and one more on each side, to local memory.
kernel void smooth(global const float *from, global float *to, int n) {
    local float near[GROUP + 2];
    const int first = get_group_id(0) * GROUP, own = get_local_id(0);
    for (int k = own; k < GROUP + 2; k += GROUP) {
        near[k] = from[clamp(first + k - 1, 0, n - 1)];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first + own < n) {
        to[first + own] = 0.25f * (near[own] + near[own + 2]) + 0.5f * near[own + 1];
    }
}

kernel void smooth_plainly(global const float *from, global float *to, int n) {
    const int i = get_global_id(0);
    to[i] = 0.25f * (from[max(i - 1, 0)] + from[min(i + 1, n - 1)]) + 0.5f * from[i];
}
