// Each group adds up GROUP * ITEMS values, and writes one.
kernel void add_groups(global const int *values, global int *sums, int n) {
    local int partial[GROUP];
    const int own = get_local_id(0), first = get_group_id(0) * GROUP * ITEMS + own;
    int sum = 0;
    for (int k = 0; k < ITEMS; k++) {
        const int i = first + k * GROUP;
        sum += i < n ? values[i] : 0;
    }
    partial[own] = sum;
    for (int width = GROUP / 2; width > 0; width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < width) {
            partial[own] += partial[own + width];
        }
    }
    if (own == 0) {
        sums[get_group_id(0)] = partial[0];
    }
}

kernel void add_plainly(global const int *values, global int *total, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) {
        sum += values[i];
    }
    *total = sum;
}
