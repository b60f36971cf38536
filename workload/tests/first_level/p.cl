kernel void k(global float *x, local int *l, int2 n) { x[0] = 1; }
