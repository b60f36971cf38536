// Runs one trial, a launch or steps, and checks its answer. launch.h, beside this file, describes it.
//
//     cc -g -o repro repro.c -lOpenCL -lm && ./repro [PART OF A DEVICE'S NAME]
//
// It waits for each step, unless BACK_TO_BACK is set in the environment.
// Exit status: 0 right, 1 wrong, 2 an OpenCL call or a file failed.
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 210
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Scalars of one type in a struct. A plain buffer has one field of one scalar.
struct field {
    const char *name;
    char kind; // 'f' real, 'i' signed or 'u' unsigned
    size_t element_bytes, count, offset;
    double absolute; // negative: `relative` times the mean size of the answer
    double relative;
    double outliers; // the share of elements that may be anything
    int any_order;
    int bits; // the two zeros differ
};

// The buffers and images that have contents come first, and then the views of them.
struct memory {
    const char *name;
    size_t item_bytes;
    struct {
        cl_mem_object_type type; // zero: it is no image
        cl_image_format format;
        size_t size[3], layers, region[3];
    } image;
    int holds_an_image; // then the device has no guard before it
    // Unless it is scratch, it is compared if the reference writes it. An input must otherwise stay as it is.
    enum { SCRATCH, BLANK, INPUT } role;
    int is_output, poison_is_a_number, field_count;
    const struct field *fields;
    int is_view, whole; // a buffer is its own whole
    size_t offset, bytes;
};

struct program {
    const char *file, *options;
    int is_spirv;
    int units; // above one: it is compiled once for each, and then linked
    int stand_in; // the trial's program of the same source, for when this one does not build
};

struct argument {
    enum { VALUE, MEMORY, SAMPLER } kind; // a VALUE without a value is local memory
    int memory;                           // negative: a null buffer
    size_t bytes;
    const char *value;
    cl_uint sampler[3];
};

struct command {
    const char *name;
    enum { LAUNCH, FILL, COPY } kind;
    int program;
    const char *kernel;
    cl_uint dimensions, argument_count;
    size_t global[3], local[3], offset[3];
    const struct argument *arguments;
    int from, to;
    size_t from_offset, to_offset, bytes, pattern_bytes;
    const char *pattern;
};

struct run {
    const char *role;
    const int *holders; // for each buffer, the one that has its name after all swaps
    int command_count;
    const struct command *commands;
};

#include "launch.h"

enum {
    MEMORY_COUNT = sizeof MEMORIES / sizeof *MEMORIES - 1,
    PROGRAM_COUNT = sizeof PROGRAMS / sizeof *PROGRAMS,
    RUN_COUNT = sizeof RUNS / sizeof *RUNS,
    GUARD_BYTES = 4096,
    USUAL_GUARD = 0x42,
    USUAL_LEFTOVER = 0x7ff57ff5,
};

// The memory of one run. Contents have a guard on either side, and `bytes` counts neither.
struct state {
    char *contents[MEMORY_COUNT + 1];
    size_t bytes[MEMORY_COUNT + 1];
    int is_changed[MEMORY_COUNT + 1];
    cl_mem guarded[MEMORY_COUNT + 1], objects[MEMORY_COUNT + 1];
};

static const size_t ORIGIN[3];
static char guard; // the byte around each buffer
static cl_uint leftover; // the word that local memory holds before a launch
static int has_compared;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static void check(cl_int error, const char *what) {
    if (error != CL_SUCCESS) {
        printf("%s failed with error %d\n", what, error);
        exit(2);
    }
}

// The file's bytes between two guards, or NULL if there is no such file.
static char *read_file(const char *name, size_t *bytes) {
    FILE *file = fopen(name, "rb");
    if (!file) return NULL;
    fseek(file, 0, SEEK_END);
    *bytes = (size_t)ftell(file);
    rewind(file);
    char *data = malloc(*bytes + 2 * GUARD_BYTES);
    if (!data || fread(data + GUARD_BYTES, 1, *bytes, file) != *bytes) {
        perror(name);
        exit(2);
    }
    fclose(file);
    memset(data, guard, GUARD_BYTES);
    memset(data + GUARD_BYTES + *bytes, guard, GUARD_BYTES);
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

static cl_program compile_and_link(const struct program *own, const char *source, size_t length) {
    cl_program *units = calloc(own->units, sizeof *units);
    char *options = malloc(strlen(own->options) + 32);
    cl_int error;
    for (int u = 0; u < own->units; u++) {
        sprintf(options, "-DFARM_UNIT=%d %s", u, own->options);
        units[u] = clCreateProgramWithSource(context, 1, &source, &length, &error);
        check(clCompileProgram(units[u], 1, &device, options, 0, NULL, NULL, NULL, NULL), "clCompileProgram");
    }
    cl_program program = clLinkProgram(context, 1, &device, "", own->units, units, NULL, NULL, &error);
    check(error, "clLinkProgram");
    free(units);
    free(options);
    return program;
}

static cl_program build(int index) {
    static cl_program built[PROGRAM_COUNT];
    static char build_log[1 << 16];
    if (built[index]) return built[index];
    const struct program *own = &PROGRAMS[index];
    printf("building %s\n", own->file);
    size_t length = 0;
    cl_int error = CL_SUCCESS;
    char *file = read_file(own->file, &length);
    check(file ? CL_SUCCESS : CL_INVALID_VALUE, own->file);
    const char *source = file + GUARD_BYTES;
    if (own->units > 1) return built[index] = compile_and_link(own, source, length);
    cl_program program = NULL;
#if USES_SPIRV
    // Before OpenCL 2.1 the function is an extension's.
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    cl_program (*create)(cl_context, const void *, size_t, cl_int *) =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateProgramWithILKHR");
    if (own->is_spirv) program = (create ? create : clCreateProgramWithIL)(context, source, length, &error);
#endif
    if (!own->is_spirv) program = clCreateProgramWithSource(context, 1, &source, &length, &error);
    check(error, "creating the program");
    free(file);
    error = clBuildProgram(program, 1, &device, own->options, NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof build_log - 1, build_log, NULL);
    fputs(build_log, stdout);
    if (error != CL_SUCCESS && own->stand_in >= 0) {
        puts("building it with the trial's macros");
        return built[index] = build(own->stand_in);
    }
    check(error, "clBuildProgram");
    return built[index] = program;
}

static size_t front_guard(int m) { return MEMORIES[m].holds_an_image ? 0 : GUARD_BYTES; }

// Where a buffer's or a view's bytes start in the guarded buffer that holds them.
static size_t start(int m) { return front_guard(MEMORIES[m].whole) + MEMORIES[m].offset; }

static cl_mem create_part(cl_mem guarded, size_t offset, size_t bytes) {
    cl_int error;
    const cl_buffer_region region = {offset, bytes};
    cl_mem part = clCreateSubBuffer(guarded, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
    check(error, "clCreateSubBuffer");
    return part;
}

// It lies in `buffer`, or else starts as `pixels`.
static cl_mem create_image(const struct memory *own, cl_mem buffer, char *pixels) {
    const size_t *size = own->image.size;
    const cl_image_desc shape = {.image_type = own->image.type, .image_width = size[0], .image_height = size[1],
                                 .image_depth = size[2], .image_array_size = own->image.layers, .buffer = buffer};
    cl_int error;
    const cl_mem_flags copy = pixels ? CL_MEM_COPY_HOST_PTR : 0;
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE | copy, &own->image.format, &shape, pixels, &error);
    if (error == CL_IMAGE_FORMAT_NOT_SUPPORTED)
        image = clCreateImage(context, CL_MEM_READ_ONLY | copy, &own->image.format, &shape, pixels, &error);
    check(error, "clCreateImage");
    return image;
}

// With `other_poison`, an output whose poison could pass for its answer starts as another.
static void create_buffer(struct state *state, int m, const char *role, int other_poison) {
    const struct memory *own = &MEMORIES[m];
    char *contents = read_buffer(m, role, &state->bytes[m]);
    if (!contents) contents = read_buffer(m, "input", &state->bytes[m]);
    check(contents ? CL_SUCCESS : CL_INVALID_VALUE, "reading an input");
    state->contents[m] = contents;
    if (other_poison && own->poison_is_a_number) memset(contents + GUARD_BYTES, 0x25, state->bytes[m]);
    if (own->image.type) {
        state->objects[m] = create_image(own, NULL, contents + GUARD_BYTES);
        return;
    }
    cl_int error;
    const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
    const size_t bytes = start(m) + state->bytes[m] + GUARD_BYTES;
    state->guarded[m] = clCreateBuffer(context, flags, bytes, contents + GUARD_BYTES - start(m), &error);
    check(error, "clCreateBuffer");
    state->objects[m] = create_part(state->guarded[m], start(m), state->bytes[m]);
}

// A view is made when it is first used.
static cl_mem object(struct state *state, int m) {
    if (m < 0) return NULL;
    const struct memory *own = &MEMORIES[m];
    if (!state->objects[m]) {
        cl_mem whole = state->guarded[own->whole], part = create_part(whole, start(m), own->bytes);
        state->objects[m] = own->image.type ? create_image(own, start(m) ? part : whole, NULL) : part;
    }
    return state->objects[m];
}

// Fills and copies go to the guarded buffer, since some drivers get them wrong on sub-buffers.
static cl_mem storage(struct state *state, int m) {
    return MEMORIES[m].image.type ? object(state, m) : state->guarded[MEMORIES[m].whole];
}

// A kernel that reads local memory which it has not written may be right by the luck of what is there.
static void scrub_local_memory(cl_kernel next) {
    static cl_kernel kernel;
    static cl_mem started;
    cl_ulong used = 0, all = 0;
    cl_device_type type = 0;
    cl_uint units = 1;
    char name[512] = "";
    clGetKernelWorkGroupInfo(next, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof used, &used, NULL);
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    if (used < 4 || strstr(name, "Oclgrind")) return;
    clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof all, &all, NULL);
    clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    const size_t one = 1, groups = 32 * units;
    cl_int error;
    if (!kernel) {
        const char *source = SCRUB_SOURCE;
        cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
        check(error ? error : clBuildProgram(program, 1, &device, "-DOWN_WORDS=1", NULL, NULL), "building the scrub");
        kernel = clCreateKernel(program, "farm_scrub", &error);
        started = clCreateBuffer(context, CL_MEM_READ_WRITE, 4 * groups, NULL, &error);
    }
    cl_uint *zeros = calloc(groups, 4);
    check(clEnqueueWriteBuffer(queue, started, CL_TRUE, 0, 4 * groups, zeros, 0, NULL, NULL), "the scrub");
    free(zeros);
    const cl_uint words = (cl_uint)(all - 64) / 4;
    const cl_uint numbers[] = {words, 1, leftover, 1, (cl_uint)groups, type & CL_DEVICE_TYPE_CPU ? units : 0};
    clSetKernelArg(kernel, 0, 4 * (size_t)words, NULL);
    for (cl_uint n = 0; n < 6; n++) clSetKernelArg(kernel, n + 1, sizeof *numbers, &numbers[n]);
    clSetKernelArg(kernel, 7, sizeof started, &started);
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &groups, &one, 0, NULL, NULL), "the scrub");
}

static cl_int launch(struct state *state, const struct command *command) {
    cl_int error;
    cl_kernel kernel = clCreateKernel(build(command->program), command->kernel, &error);
    check(error, "clCreateKernel");
    for (cl_uint a = 0; a < command->argument_count; a++) {
        const struct argument *own = &command->arguments[a];
        if (own->kind == MEMORY) {
            cl_mem memory = object(state, own->memory);
            error = clSetKernelArg(kernel, a, sizeof(cl_mem), &memory);
        } else if (own->kind == SAMPLER) {
            cl_sampler sampler = clCreateSampler(context, own->sampler[0], own->sampler[1], own->sampler[2], &error);
            check(error, "clCreateSampler");
            error = clSetKernelArg(kernel, a, sizeof(cl_sampler), &sampler);
        } else {
            error = clSetKernelArg(kernel, a, own->bytes, own->value);
        }
        check(error, "clSetKernelArg");
    }
    if (!getenv("BACK_TO_BACK")) scrub_local_memory(kernel);
    const size_t *offset = memcmp(command->offset, ORIGIN, sizeof ORIGIN) ? command->offset : NULL;
    const size_t *local = command->local[0] ? command->local : NULL;
    return clEnqueueNDRangeKernel(queue, kernel, command->dimensions, offset, command->global, local, 0, NULL, NULL);
}

static cl_int fill(struct state *state, const struct command *command) {
    cl_mem to = storage(state, command->to);
    const struct memory *own = &MEMORIES[command->to];
    if (own->image.type) return clEnqueueFillImage(queue, to, command->pattern, ORIGIN, own->image.region, 0, NULL, NULL);
    return clEnqueueFillBuffer(queue, to, command->pattern, command->pattern_bytes, start(command->to) + command->to_offset,
                               command->bytes, 0, NULL, NULL);
}

static cl_int copy(struct state *state, const struct command *command) {
    cl_mem from = storage(state, command->from), to = storage(state, command->to);
    const struct memory *source = &MEMORIES[command->from], *target = &MEMORIES[command->to];
    const size_t from_offset = start(command->from) + command->from_offset;
    const size_t to_offset = start(command->to) + command->to_offset;
    if (source->image.type && target->image.type)
        return clEnqueueCopyImage(queue, from, to, ORIGIN, ORIGIN, source->image.region, 0, NULL, NULL);
    if (source->image.type)
        return clEnqueueCopyImageToBuffer(queue, from, to, ORIGIN, source->image.region, to_offset, 0, NULL, NULL);
    if (target->image.type)
        return clEnqueueCopyBufferToImage(queue, from, to, from_offset, ORIGIN, target->image.region, 0, NULL, NULL);
    return clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, command->bytes, 0, NULL, NULL);
}

// Leaves each buffer's contents after the last command in `state`.
static void perform(const struct run *run, struct state *state, int other_poison) {
    for (int m = 0; m < MEMORY_COUNT && !MEMORIES[m].is_view; m++) create_buffer(state, m, run->role, other_poison);
    for (int c = 0; c < run->command_count; c++) {
        const struct command *command = &run->commands[c];
        if (command->kind == LAUNCH) build(command->program);
        printf("running %s\n", command->name);
        if (command->kind == LAUNCH) check(launch(state, command), "clEnqueueNDRangeKernel");
        if (command->kind == FILL) check(fill(state, command), "the fill");
        if (command->kind == COPY) check(copy(state, command), "the copy");
        if (!getenv("BACK_TO_BACK")) check(clFinish(queue), "clFinish");
    }
    for (int m = 0; m < MEMORY_COUNT && !MEMORIES[m].is_view; m++) {
        char *into = state->contents[m] + GUARD_BYTES, *before = malloc(state->bytes[m]);
        memcpy(before, into, state->bytes[m]);
        check(MEMORIES[m].image.type
                  ? clEnqueueReadImage(queue, state->objects[m], CL_TRUE, ORIGIN, MEMORIES[m].image.region, 0, 0,
                                       into, 0, NULL, NULL)
                  : clEnqueueReadBuffer(queue, state->guarded[m], CL_TRUE, 0, start(m) + state->bytes[m] + GUARD_BYTES,
                                        into - start(m), 0, NULL, NULL),
              "reading back");
        state->is_changed[m] = memcmp(before, into, state->bytes[m]) != 0;
        free(before);
    }
}

static const char *place(const struct field *field, size_t item_bytes, const char *guarded, size_t index) {
    return guarded + GUARD_BYTES + index / field->count * item_bytes + field->offset + index % field->count * field->element_bytes;
}

static long double element(const struct field *field, size_t item_bytes, const char *guarded, size_t index) {
    union { uint64_t bits; float single; double wide; } value = {0};
    const unsigned unused = (unsigned)(64 - 8 * field->element_bytes);
    memcpy(&value, place(field, item_bytes, guarded, index), field->element_bytes);
    if (field->kind == 'u') return value.bits;
    if (field->kind == 'i') return (int64_t)(value.bits << unused) >> unused;
    if (field->element_bytes == 8) return value.wide;
    if (field->element_bytes == 4) return value.single;
    const int exponent = (int)(value.bits >> 10 & 31), fraction = (int)(value.bits & 1023);
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                       : ldexp(fraction, -24);
    return value.bits >> 15 ? -size : size;
}

static int guards_are_whole(const struct memory *own, const char *guarded, size_t bytes) {
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        if (guarded[GUARD_BYTES + bytes + i] != guard) {
            printf("a write past the end, at %s[%zu]\n", own->name, (bytes + i) / own->item_bytes);
            return 0;
        }
        if (guarded[GUARD_BYTES - 1 - i] != guard) {
            printf("a write before the start, at %s[-%zu]\n", own->name, i / own->item_bytes + 1);
            return 0;
        }
    }
    return 1;
}

// An unwritten real is a NaN too, but one that no arithmetic gives.
static int is_poison(const struct field *field, size_t item_bytes, const char *guarded, size_t index) {
    const char *poison = field->element_bytes == 2 ? "\xa5\x7e" : field->element_bytes == 4 ? "\xa5\xa5\xc5\x7f"
                                                                                           : "\xa5\xa5\xa5\xa5\xa5\xa5\xfd\x7f";
    return field->kind == 'f' && !memcmp(place(field, item_bytes, guarded, index), poison, field->element_bytes);
}

static int lower_first(const void *one, const void *other) {
    const long double x = *(const long double *)one, y = *(const long double *)other;
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

// Returns NULL unless the field's elements may come in any order.
static long double *sorted(const struct field *field, size_t item_bytes, const char *guarded, size_t count) {
    if (!field->any_order) return NULL;
    long double *all = calloc(count, sizeof *all);
    for (size_t i = 0; i < count; i++) all[i] = element(field, item_bytes, guarded, i);
    qsort(all, count, sizeof *all, lower_first);
    return all;
}

static int is_right(const struct memory *own, const struct field *field, const char *got, const char *expected,
                    size_t bytes) {
    const size_t item = own->item_bytes, count = bytes / item * field->count;
    long double absolute = field->absolute < 0 ? 0 : field->absolute;
    for (size_t i = 0; i < count && field->absolute < 0; i++) {
        const long double y = element(field, item, expected, i);
        if (isfinite(y)) absolute += field->relative * fabsl(y) / count;
    }
    long double *xs = sorted(field, item, got, count), *ys = sorted(field, item, expected, count);
    size_t wrong = 0;
    int right = 1;
    for (size_t i = 0; i < count && right; i++) {
        const long double x = xs ? xs[i] : element(field, item, got, i), y = ys ? ys[i] : element(field, item, expected, i);
        const int is_unwritten = is_poison(field, item, got, i) && !is_poison(field, item, expected, i);
        const int is_near = x == y || (isnan(x) && isnan(y)) || fabsl(x - y) - field->relative * fabsl(y) <= absolute;
        const int has_other_sign = field->bits && !signbit(x) != !signbit(y);
        if ((is_near && !is_unwritten && !has_other_sign) || ++wrong <= field->outliers * count) continue;
        const int digits = field->kind != 'f' ? 20 : field->element_bytes == 8 ? 17 : 9;
        printf("%s[%zu]%s%s", own->name, i / field->count, *field->name ? "." : "", field->name);
        if (field->count > 1) printf("[%zu]", i % field->count);
        if (is_unwritten) printf(" was not written");
        else printf(" is %.*Lg", digits, x);
        printf(", expected %.*Lg\n", digits, y);
        right = 0;
    }
    free(xs);
    free(ys);
    has_compared = 1;
    return right;
}

static int run_and_check(int other_poison, char own_guard, cl_uint own_leftover) {
    const struct run *first = &RUNS[0], *last = &RUNS[RUN_COUNT - 1];
    struct state reference = {0}, got = {0};
    guard = USUAL_GUARD;
    leftover = USUAL_LEFTOVER;
    if (RUN_COUNT > 1) perform(first, &reference, other_poison);
    guard = own_guard;
    leftover = own_leftover;
    perform(last, &got, other_poison);
    int right = 1;
    for (int m = 0; m < MEMORY_COUNT && !MEMORIES[m].is_view; m++) {
        const struct memory *own = &MEMORIES[m];
        size_t stored_bytes = 0;
        char *stored = read_buffer(m, "expected", &stored_bytes);
        const char *expected = stored_bytes == got.bytes[m] ? stored : reference.contents[first->holders[m]];
        right &= guards_are_whole(own, got.contents[m], got.bytes[m]);
        const int is_compared = own->is_output || (own->role != SCRATCH && reference.is_changed[first->holders[m]]);
        if (own->role == INPUT && !is_compared && !reference.is_changed[m] && got.is_changed[m]) {
            printf("it changes the input `%s`\n", own->name);
            right = 0;
        }
        for (int f = 0; f < own->field_count && is_compared && expected; f++)
            right &= is_right(own, &own->fields[f], got.contents[last->holders[m]], expected, got.bytes[m]);
        free(stored);
    }
    for (int m = 0; m < MEMORY_COUNT; m++) {
        const cl_mem made[] = {got.objects[m], got.guarded[m], reference.objects[m], reference.guarded[m]};
        for (size_t i = 0; i < sizeof made / sizeof *made; i++)
            if (made[i]) clReleaseMemObject(made[i]);
        free(got.contents[m]);
        free(reference.contents[m]);
    }
    return right;
}

// A kernel that reads outside a buffer may be right by the luck of what lies there.
static int is_right_with_other_guards(void) {
    const cl_uint leftovers[] = {0xfbfffbff, 0x7bff7bff, 0, USUAL_LEFTOVER};
    for (int turn = 0; turn < 4; turn++) {
        const char byte = "\xfe\x7f\xff\x80"[turn];
        printf("again, with bytes of %#x around each buffer\n", (unsigned char)byte);
        if (!run_and_check(0, byte, leftovers[turn])) return 0;
    }
    return 1;
}

static FILE *captured;
static int real_stdout;
static char printed[1 << 20];

static void end_capture(void) {
    if (!captured) return;
    dup2(real_stdout, 1);
    rewind(captured);
    fwrite(printed, 1, fread(printed, 1, sizeof printed - 1, captured), stdout);
    captured = NULL;
}

static void begin_capture(void) {
    captured = tmpfile();
    check(captured ? CL_SUCCESS : CL_INVALID_VALUE, "tmpfile");
    real_stdout = dup(1);
    dup2(fileno(captured), 1);
    atexit(end_capture);
}

static int has_printed_right(void) {
    end_capture();
    // Work-items print in any order. A text that is listed twice must be there twice.
    for (const char *const *text = PRINTS; *text; text++) {
        const char *rest = printed;
        for (const char *const *same = PRINTS; same <= text && rest; same++)
            if (!strcmp(*same, *text) && (rest = strstr(rest, *text))) rest += strlen(*text);
        if (!rest) {
            printf("it did not print \"%s\"\n", *text);
            return 0;
        }
        has_compared = 1;
    }
    return 1;
}

int main(int argc, char **argv) {
    setbuf(stdout, NULL);
    cl_int error;
    device = find_device(argc > 1 ? argv[1] : DEVICE);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &error);
    check(error, "clCreateCommandQueue");

    int needs_other_poison = 0;
    for (int m = 0; m < MEMORY_COUNT; m++) needs_other_poison |= MEMORIES[m].poison_is_a_number;
    if (PRINTS[0]) begin_capture();
    const int right = run_and_check(0, USUAL_GUARD, USUAL_LEFTOVER) && has_printed_right() &&
                      (!needs_other_poison || run_and_check(1, USUAL_GUARD, USUAL_LEFTOVER)) &&
                      (!TRIES_OTHER_GUARDS || is_right_with_other_guards());
    puts(!right ? "wrong" : has_compared ? "right" : "it ran, but there is no answer here to compare with");
    return !right;
}
