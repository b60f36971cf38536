// TITLE
//
//     struct tuned_problem problem = {0};     // then set each of its values
//     struct tuned_choice choice;
//     if (tuned_choose(device, problem, &choice)) {
//         clBuildProgram(program, 1, &device, choice.options, NULL, NULL);
//         clEnqueueNDRangeKernel(queue, kernel, choice.launch.dimensions, choice.launch.offset, choice.launch.global,
//                                choice.launch.local[0] ? choice.launch.local : NULL, 0, NULL, NULL);
//     }
//
// It is C99 and C++. Include OpenCL's header first, and link with -lOpenCL -lm.
#ifndef TUNED_WINNERS_H
#define TUNED_WINNERS_H

#include <math.h>
#include <stdio.h>
#include <string.h>

// This part is the same for every kernel.
#ifndef FARM_WINNERS_1
#define FARM_WINNERS_1

struct farm_launch {
    // It is 0 for a spec with steps, whose sizes follow from the parameters.
    cl_uint dimensions;
    // The local size is all zeros where the driver chooses it.
    size_t global[3], local[3], offset[3];
};

struct farm_device {
    char name[512], platform[512], driver[512];
    double group, local_bytes, units;
    size_t items[16];
};

struct farm_best {
    int rank;
    double distance;
};

enum farm_operation {
    FARM_ADD, FARM_SUB, FARM_MUL, FARM_TRUNCDIV, FARM_TRUEDIV, FARM_FLOORDIV, FARM_CEILDIV, FARM_TRUNCREM,
    FARM_FLOORREM, FARM_POW, FARM_SHL, FARM_SHR, FARM_BITAND, FARM_BITOR, FARM_MIN, FARM_MAX, FARM_EQ, FARM_NE,
    FARM_LT, FARM_LE, FARM_GT, FARM_GE
};

// NaN stands for an error, such as a division by zero.
static inline double farm_apply(enum farm_operation operation, double a, double b) {
    if (!isfinite(a) || !isfinite(b) || (b == 0 && operation >= FARM_TRUNCDIV && operation <= FARM_FLOORREM)) {
        return NAN;
    }
    switch (operation) {
    case FARM_ADD: return a + b;
    case FARM_SUB: return a - b;
    case FARM_MUL: return a * b;
    case FARM_TRUNCDIV: return trunc(a / b);
    case FARM_TRUEDIV: return a / b;
    case FARM_FLOORDIV: return floor(a / b);
    case FARM_CEILDIV: return ceil(a / b);
    case FARM_TRUNCREM: return fmod(a, b);
    case FARM_FLOORREM: return a - b * floor(a / b);
    case FARM_POW: return pow(a, b);
    case FARM_SHL: return b < 0 ? NAN : a * pow(2, b);
    case FARM_SHR: return b < 0 ? NAN : floor(a / pow(2, b));
    case FARM_BITAND: return (double)((long long)a & (long long)b);
    case FARM_BITOR: return (double)((long long)a | (long long)b);
    case FARM_MIN: return fmin(a, b);
    case FARM_MAX: return fmax(a, b);
    case FARM_EQ: return a == b;
    case FARM_NE: return a != b;
    case FARM_LT: return a < b;
    case FARM_LE: return a <= b;
    case FARM_GT: return a > b;
    default: return a >= b;
    }
}

static inline double farm_choose(double condition, double then, double otherwise) {
    return isnan(condition) ? NAN : condition != 0 ? then : otherwise;
}

static inline int farm_holds(double condition) { return isfinite(condition) && condition != 0; }

static inline double farm_apart(double a, double b) { return fabs(log1p(fabs(a)) - log1p(fabs(b))); }

static inline int farm_is_size(double size, double least) {
    return size >= least && size < 281474976710656.0 && size == floor(size);
}

static inline int farm_describe(cl_device_id id, struct farm_device *device) {
    cl_platform_id platform;
    cl_ulong local_bytes = 0;
    cl_uint units = 0;
    size_t group = 0;
    memset(device, 0, sizeof *device);
    const int failed =
        clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL) ||
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof device->platform, device->platform, NULL) ||
        clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device->name, device->name, NULL) ||
        clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof device->driver, device->driver, NULL) ||
        clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof group, &group, NULL) ||
        clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof device->items, device->items, NULL) ||
        clGetDeviceInfo(id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes, NULL) ||
        clGetDeviceInfo(id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    device->group = (double)group;
    device->local_bytes = (double)local_bytes;
    device->units = units;
    return !failed;
}

// Drivers pad their names with spaces.
static inline int farm_reads(const char *padded, const char *text) {
    padded += strspn(padded, " ");
    return !strncmp(padded, text, strlen(text)) && !padded[strlen(text) + strspn(padded + strlen(text), " ")];
}

// 0 for this device and driver, 1 for it with another version, and 3 for another device. A fallback has 2.
static inline int farm_rank(const struct farm_device *device, const char *name, const char *platform, const char *driver) {
    return farm_reads(device->name, name) && farm_reads(device->platform, platform) ? !farm_reads(device->driver, driver) : 3;
}

static inline int farm_is_nearest(struct farm_best *best, int rank, double distance) {
    if (rank > 2 || rank > best->rank || (rank == best->rank && distance >= best->distance)) {
        return 0;
    }
    best->rank = rank;
    best->distance = distance;
    return 1;
}

static inline int farm_fits(const struct farm_device *device, int dimensions, const double *global, const double *local,
                            const double *offset, int has_local, double local_bytes) {
    double group = 1;
    for (int d = 0; d < dimensions; d++) {
        if (!farm_is_size(global[d], 1) || !farm_is_size(offset[d], 0) ||
            (has_local && (!farm_is_size(local[d], 1) || fmod(global[d], local[d]) != 0 || local[d] > (double)device->items[d]))) {
            return 0;
        }
        group *= local[d];
    }
    return group <= device->group && local_bytes <= device->local_bytes;
}

static inline void farm_set(struct farm_launch *launch, cl_uint dimensions, const double *global, const double *local,
                            const double *offset) {
    launch->dimensions = dimensions;
    for (int d = 0; d < 3; d++) {
        launch->global[d] = (size_t)global[d];
        launch->local[d] = (size_t)local[d];
        launch->offset[d] = (size_t)offset[d];
    }
}

#endif

struct tuned_problem {
    int problem_values;
};

struct tuned_parameters {
    int parameter_values;
};

struct tuned_choice {
    // For clBuildProgram. They define the parameters and the problem.
    char options[8192];
    struct farm_launch launch;
    struct tuned_parameters parameters;
    // The problem that it won, in words.
    const char *chosen_for;
    // No winner of this device is valid here, and this one did best across all of the job's devices.
    int is_fallback;
    int is_verified;
    // Its verdict on the first line, and then what was checked, what was not, and what speaks against it.
    const char *verification;
};

// Gives the winner of the nearest problem that is valid for this one, on this device. Returns 0 if none is.
static inline int tuned_choose(cl_device_id id, struct tuned_problem problem, struct tuned_choice *choice) {
    struct farm_device device;
    struct farm_best best = {3, 0};
    int length = 0;
    (void)problem;
    memset(choice, 0, sizeof *choice);
    if (!farm_describe(id, &device)) {
        return 0;
    }
    // ENTRIES
    return best.rank < 3 && (size_t)length < sizeof choice->options;
}

#endif
