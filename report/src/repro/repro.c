// Runs one kernel launch and checks its answer. launch.h, beside this file, describes it.
//
//     cc -g -o repro repro.c -lOpenCL -lm && ./repro [PART OF A DEVICE'S NAME]
//
// Exit status: 0 right, 1 wrong, 2 an OpenCL call or a file failed.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct buffer {
    const char *name;
    char kind; // 'f' real, 'i' signed or 'u' unsigned
    size_t element_bytes;
    int is_output;
    double absolute; // negative: `relative` times the mean size of the answer
    double relative;
};

struct argument {
    int buffer; // negative: a scalar, or without a value local memory
    size_t bytes;
    const char *value;
};

struct call {
    const char *file, *kernel, *options;
    cl_uint dimensions;
    size_t global[3], local[3];
    cl_uint argument_count;
    const struct argument *arguments;
};

#include "launch.h"

enum {
    BUFFER_COUNT = sizeof BUFFERS / sizeof *BUFFERS - 1,
    CALL_COUNT = sizeof CALLS / sizeof *CALLS,
    GUARD_BYTES = 4096,
    GUARD = 0x42,
};

static void check(cl_int error, const char *what) {
    if (error != CL_SUCCESS) {
        printf("%s failed with error %d\n", what, error);
        exit(2);
    }
}

// The file's bytes and then GUARD_BYTES of GUARD, or NULL if there is no such file.
static char *read_file(const char *name, size_t *bytes) {
    FILE *file = fopen(name, "rb");
    if (!file) return NULL;
    fseek(file, 0, SEEK_END);
    *bytes = (size_t)ftell(file);
    rewind(file);
    char *data = malloc(*bytes + GUARD_BYTES);
    if (!data || fread(data, 1, *bytes, file) != *bytes) {
        perror(name);
        exit(2);
    }
    fclose(file);
    memset(data + *bytes, GUARD, GUARD_BYTES);
    return data;
}

static char *read_buffer(int index, const char *ending, size_t *bytes) {
    char name[64];
    snprintf(name, sizeof name, "buffer%d.%s", index, ending);
    return read_file(name, bytes);
}

static cl_device_id find_device(const char *wanted) {
    cl_platform_id platforms[16];
    cl_uint platform_count = 0;
    check(clGetPlatformIDs(16, platforms, &platform_count), "clGetPlatformIDs");
    for (cl_uint p = 0; p < platform_count && p < 16; p++) {
        cl_device_id devices[64];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 64, devices, &count);
        for (cl_uint d = 0; d < count && d < 64; d++) {
            char name[512] = "";
            clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name - 1, name, NULL);
            printf("found %s\n", name);
            if (strstr(name, wanted)) return devices[d];
        }
    }
    printf("no device's name contains \"%s\"; give a part of one as the argument\n", wanted);
    exit(2);
}

static cl_kernel build(cl_context context, cl_device_id device, const struct call *call) {
    static char build_log[1 << 16];
    size_t length = 0;
    cl_int error;
    char *source = read_file(call->file, &length);
    check(source ? CL_SUCCESS : CL_INVALID_VALUE, call->file);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&source, &length, &error);
    check(error, "clCreateProgramWithSource");
    free(source);
    error = clBuildProgram(program, 1, &device, call->options, NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof build_log - 1, build_log, NULL);
    fputs(build_log, stdout);
    const struct call *last = &CALLS[CALL_COUNT - 1];
    if (error != CL_SUCCESS && SHARES_SOURCE && call->file != last->file) {
        puts("building it with the trial's macros");
        const struct call again = {.file = last->file, .kernel = call->kernel, .options = last->options};
        return build(context, device, &again);
    }
    check(error, "clBuildProgram");
    cl_kernel kernel = clCreateKernel(program, call->kernel, &error);
    check(error, "clCreateKernel");
    return kernel;
}

// Leaves each buffer's contents after the launch, with its guard, in `after`.
static void run(cl_context context, cl_device_id device, const struct call *call, char **after, size_t *bytes) {
    cl_int error;
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    check(error, "clCreateCommandQueue");
    printf("building %s\n", call->kernel);
    cl_kernel kernel = build(context, device, call);
    cl_mem memory[BUFFER_COUNT + 1];
    for (int b = 0; b < BUFFER_COUNT; b++) {
        after[b] = read_buffer(b, "input", &bytes[b]);
        const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
        memory[b] = clCreateBuffer(context, flags, bytes[b] + GUARD_BYTES, after[b], &error);
        check(error, "clCreateBuffer");
    }
    for (cl_uint a = 0; a < call->argument_count; a++) {
        const struct argument *argument = &call->arguments[a];
        check(argument->buffer < 0 ? clSetKernelArg(kernel, a, argument->bytes, argument->value)
                                   : clSetKernelArg(kernel, a, sizeof(cl_mem), &memory[argument->buffer]),
              "clSetKernelArg");
    }
    printf("running %s\n", call->kernel);
    const size_t *local = call->local[0] ? call->local : NULL;
    check(clEnqueueNDRangeKernel(queue, kernel, call->dimensions, NULL, call->global, local, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
    check(clFinish(queue), "clFinish");
    for (int b = 0; b < BUFFER_COUNT; b++) {
        check(clEnqueueReadBuffer(queue, memory[b], CL_TRUE, 0, bytes[b] + GUARD_BYTES, after[b], 0, NULL, NULL),
              "clEnqueueReadBuffer");
    }
}

static long double element(const struct buffer *buffer, const char *data, size_t index) {
    union { uint64_t bits; float single; double wide; } value = {0};
    const unsigned unused = (unsigned)(64 - 8 * buffer->element_bytes);
    memcpy(&value, data + index * buffer->element_bytes, buffer->element_bytes);
    if (buffer->kind == 'u') return value.bits;
    if (buffer->kind == 'i') return (int64_t)(value.bits << unused) >> unused;
    if (buffer->element_bytes == 8) return value.wide;
    if (buffer->element_bytes == 4) return value.single;
    const int exponent = (int)(value.bits >> 10 & 31), fraction = (int)(value.bits & 1023);
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                       : ldexp(fraction, -24);
    return value.bits >> 15 ? -size : size;
}

static int is_right(const struct buffer *buffer, const char *got, const char *expected, size_t bytes) {
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        if (got[bytes + i] != GUARD) {
            printf("a write past the end, at %s[%zu]\n", buffer->name, (bytes + i) / buffer->element_bytes);
            return 0;
        }
    }
    const size_t count = buffer->is_output && expected ? bytes / buffer->element_bytes : 0;
    long double absolute = buffer->absolute < 0 ? 0 : buffer->absolute;
    for (size_t i = 0; i < count && buffer->absolute < 0; i++) {
        const long double y = element(buffer, expected, i);
        if (isfinite(y)) absolute += buffer->relative * fabsl(y) / count;
    }
    for (size_t i = 0; i < count; i++) {
        const long double x = element(buffer, got, i), y = element(buffer, expected, i);
        if (x != y && !(isnan(x) && isnan(y)) && !(fabsl(x - y) - buffer->relative * fabsl(y) <= absolute)) {
            printf("%s[%zu] is %.9Lg, expected %.9Lg\n", buffer->name, i, x, y);
            return 0;
        }
    }
    return 1;
}

int main(int argc, char **argv) {
    setbuf(stdout, NULL);
    cl_int error;
    cl_device_id device = find_device(argc > 1 ? argv[1] : DEVICE);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");

    char *reference[BUFFER_COUNT + 1] = {0}, *got[BUFFER_COUNT + 1] = {0};
    size_t bytes[BUFFER_COUNT + 1] = {0};
    if (CALL_COUNT > 1) run(context, device, &CALLS[0], reference, bytes);
    run(context, device, &CALLS[CALL_COUNT - 1], got, bytes);
    int right = 1;
    for (int b = 0; b < BUFFER_COUNT; b++) {
        size_t stored_bytes = 0;
        char *stored = read_buffer(b, "expected", &stored_bytes);
        right &= is_right(&BUFFERS[b], got[b], stored_bytes == bytes[b] ? stored : reference[b], bytes[b]);
        free(stored);
    }
    puts(right ? "right" : "wrong");
    return !right;
}
