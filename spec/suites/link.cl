// The units of one program. A routine defines the macro of the unit that it compiles.
#if defined(HEADER)
#undef HEADER
uint tripled(uint value) { return 3 * value; }

#elif defined(CONSTANT)
constant uint factors[2] = {1, 3};

#elif defined(FUNCTION)
extern constant uint factors[2];
uint tripled(uint value) { return factors[1] * value; }

#elif defined(CALLER)
uint tripled(uint value);
kernel void advance(global uint *data, uint by) {
    data[get_global_id(0)] = tripled(data[get_global_id(0)]) + by;
}
#endif
