kernel void integers(int n) { printf("[%d|%5d|%-5d|%05d|%+d|%u|%#x|%o]\n", -n, n, n, n, n, n, n, n); }
kernel void reals(float x) { printf("[%f|%.1f|%8.3f|%e|%g]\n", x, x + 0.25f, -x, x, x); }
kernel void text(int letter) { printf("[%s|%5s|%.2s|%c|%%]\n", "one", "two", "three", letter); }
kernel void vectors(int4 n, float2 x) { printf("[%v4hld|%.1v2hlf]\n", n, x); }
kernel void every_item(global int *out) {
    out[get_global_id(0)] = printf("item %d of group %d\n", (int)get_local_id(0), (int)get_group_id(0));
}

// A device of the embedded profile may not be able to build these.
#ifdef WIDE
kernel void wide(long n) { printf("[%ld|%lx|%hd|%hhu]\n", -n, n, (short)-2, (uchar)200); }
#endif
