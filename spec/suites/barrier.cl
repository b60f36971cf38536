// CPU compilers turn a work-group into loops between its barriers, so control flow around a
// barrier, and private data that lives across one, are where they go wrong.
#define GROUP 16
#define LID ((int)get_local_id(0))
#define GID ((int)get_global_id(0))

// Every work-item takes the value of its right-hand neighbour.
int rotated(local int *ring, int value) {
    ring[LID] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = ring[(LID + 1) % GROUP];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

kernel void reverse(global int *out) {
    local int row[GROUP];
    row[LID] = GID;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[GID] = row[GROUP - 1 - LID];
}

kernel void global_fence(global int *scratch, global int *out) {
    scratch[GID] = 3 * GID;
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[GID] = scratch[GID ^ 5];
}

kernel void reduce(global const int *in, local int *sums, global int *out) {
    sums[LID] = in[GID];
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (LID < reach) sums[LID] += sums[LID + reach];
    }
    if (LID == 0) out[get_group_id(0)] = sums[0];
}

kernel void scan(global int *out) {
    local int sums[GROUP];
    sums[LID] = LID;
    for (int reach = 1; reach < GROUP; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int left = LID >= reach ? sums[LID - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[LID] += left;
    }
    out[GID] = sums[LID];
}

// The loop's last statement is conditional, which gives it two edges back to its head.
kernel void conditional_tail(global int *out) {
    volatile int history[48];
    int total = GID;
    for (int step = 10; step > 0; step--) {
        barrier(CLK_LOCAL_MEM_FENCE);
        total += step;
        if (step < 6) history[step] = total;
    }
    out[GID] = history[2];
}

kernel void divergent_tail(global int *out, int rounds) {
    local int ring[GROUP];
    int value = LID, total = 0;
    for (int round = 0; round < rounds; round++) {
        value = rotated(ring, value);
        if ((LID + round) % 2) total += 100;
    }
    out[GID] = total + value;
}

kernel void large_private_array(global int *out, int stride) {
    local int ring[GROUP];
    int own[1024];
    for (int k = 0; k < 1024; k++) own[k] = GID + k;
    int total = 0, from = LID;
    for (int round = 0; round < 8; round++) {
        from = rotated(ring, from);
        if (round % 2) total += own[round * stride];
    }
    out[GID] = total + own[from];
}

kernel void nested_loops(global int *out, int outer) {
    local int ring[GROUP];
    int value = LID;
    for (int a = 0; a < outer; a++)
        for (int b = 0; b <= a; b++) value = rotated(ring, value);
    out[GID] = value;
}

kernel void branch_by_group(global int *out) {
    local int ring[GROUP];
    int value = LID;
    if (get_group_id(0) % 2) value = rotated(ring, value) + 100;
    out[GID] = value;
}

kernel void break_and_continue(global int *out, int last) {
    local int ring[GROUP];
    int value = LID;
    for (int round = 0; round < 64; round++) {
        if (round % 3 == 1) continue;
        value = rotated(ring, value);
        if (round == last) break;
    }
    out[GID] = value;
}

kernel void no_rounds(global int *out) {
    local int ring[GROUP];
    int value = LID;
    for (int round = 0; round < (int)get_group_id(0); round++) value = rotated(ring, value);
    out[GID] = value;
}

kernel void early_return(global int *out) {
    local int ring[GROUP];
    out[GID] = -1;
    if (get_group_id(0) == 1) return;
    out[GID] = rotated(ring, GID);
}

kernel void transpose(global int *out) {
    local int tile[4][4];
    const int x = get_local_id(0), y = get_local_id(1);
    const int at = get_global_id(1) * 4 + x;
    tile[y][x] = at;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[at] = tile[x][y];
}

kernel void async_copy(global const int *in, global int *out) {
    local int row[GROUP];
    const int start = get_group_id(0) * GROUP;
    event_t copy = async_work_group_strided_copy(row, in + 2 * start, GROUP, 2, 0);
    wait_group_events(1, &copy);
    row[LID] += 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    copy = async_work_group_copy(out + start, row, GROUP, 0);
    wait_group_events(1, &copy);
}
