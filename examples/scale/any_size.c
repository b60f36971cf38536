// Scales arrays of the given sizes on every device, each with the winner that `scale-winners.h` chooses.
// That header comes from `farm export --format header`.
// Usage: any_size scale.cl SIZE...
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "scale-winners.h"

static void check(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with status %d\n", what, status);
        exit(1);
    }
}

static void scale(cl_device_id device, const char *source, long long count) {
    const struct scale_problem problem = {.N = count};
    struct scale_choice choice;
    if (!scale_choose(device, problem, &choice)) {
        printf("  %lld: no winner is valid\n", count);
        return;
    }
    float *data = malloc(count * sizeof *data);
    check(data ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "allocating");
    for (long long i = 0; i < count; i++) {
        data[i] = (float)i;
    }

    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "making a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "making a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "reading the source");
    check(clBuildProgram(program, 1, &device, choice.options, NULL, NULL), "building");
    cl_kernel kernel = clCreateKernel(program, "scale", &status);
    check(status, "finding the kernel");

    const float factor = 2.0f;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, count * sizeof *data, data, &status);
    check(status, "making a buffer");
    check(clSetKernelArg(kernel, 0, sizeof factor, &factor), "passing the factor");
    check(clSetKernelArg(kernel, 1, sizeof buffer, &buffer), "passing the buffer");
    const struct farm_launch *sizes = &choice.launch;
    check(clEnqueueNDRangeKernel(queue, kernel, sizes->dimensions, NULL, sizes->global, sizes->local, 0, NULL, NULL), "launching");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, count * sizeof *data, data, 0, NULL, NULL), "reading");
    printf("  %lld: the last became %.0f, with %s, the %s for %s\n", count, data[count - 1], choice.options,
           choice.is_fallback ? "fallback" : "winner", choice.chosen_for);

    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    free(data);
}

int main(int argc, char **argv) {
    static char source[1 << 16];
    FILE *file = argc >= 3 ? fopen(argv[1], "r") : NULL;
    if (!file) {
        fprintf(stderr, "usage: any_size scale.cl SIZE...\n");
        return 2;
    }
    source[fread(source, 1, sizeof source - 1, file)] = 0;
    fclose(file);

    cl_platform_id platforms[16];
    cl_uint count = 0;
    check(clGetPlatformIDs(16, platforms, &count), "finding platforms");
    for (cl_uint p = 0; p < count && p < 16; p++) {
        cl_device_id device;
        char name[256] = "";
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) {
            check(clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof name, name, NULL), "naming a platform");
            printf("%s\n", name);
            for (int i = 2; i < argc; i++) {
                scale(device, source, atoll(argv[i]));
            }
        }
    }
    return 0;
}
