// What the tests write into cases.h, for in_c.c and in_opencl.c.
#include <stddef.h>

enum kind { SCALAR, BUFFER, LOCAL };

struct argument {
    enum kind kind;
    size_t size;
    const char *bytes;
    // NULL unless it is an output.
    const char *expected;
};

struct launch {
    const char *kernel;
    unsigned dimensions;
    size_t global[3], local[3], offset[3];
    unsigned argument_count;
    const struct argument *arguments;
    // Calls the kernel as a C function.
    void (*call)(void **arguments);
};
