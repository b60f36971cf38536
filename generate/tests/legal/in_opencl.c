// Runs kernels on the first OpenCL device, and prints those with another answer.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"

#include "cases.h"

static char text[1 << 20];

static void check(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s: error %d\n", what, status);
        exit(1);
    }
}

static void run(cl_context context, cl_command_queue queue, cl_program program, const struct launch *launch) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, launch->kernel, &status);
    check(status, launch->kernel);
    cl_mem buffers[64] = {0};
    for (unsigned at = 0; at < launch->argument_count; at++) {
        const struct argument *own = &launch->arguments[at];
        if (own->kind == BUFFER) {
            buffers[at] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, own->size, (void *)own->bytes, NULL);
            status = clSetKernelArg(kernel, at, sizeof(cl_mem), &buffers[at]);
        } else {
            status = clSetKernelArg(kernel, at, own->size, own->kind == LOCAL ? NULL : own->bytes);
        }
        check(status, launch->kernel);
    }
    status = clEnqueueNDRangeKernel(queue, kernel, launch->dimensions, launch->offset, launch->global,
                                    launch->local, 0, NULL, NULL);
    check(status, launch->kernel);
    for (unsigned at = 0; at < launch->argument_count; at++) {
        const struct argument *own = &launch->arguments[at];
        if (!own->expected) continue;
        check(clEnqueueReadBuffer(queue, buffers[at], CL_TRUE, 0, own->size, text, 0, NULL, NULL), launch->kernel);
        if (memcmp(text, own->expected, own->size)) {
            printf("%s\n", launch->kernel);
            return;
        }
    }
}

int main(void) {
    FILE *file = fopen("program.cl", "r");
    if (!file) return 1;
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "the platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "the device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){text}, &length, NULL);
    // An optimiser would remove some of the accesses that are to be checked.
    if (clBuildProgram(program, 1, &device, "-w -cl-opt-disable " OPTIONS, NULL, NULL) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
        fputs(text, stderr);
        return 1;
    }
    for (const struct launch *launch = LAUNCHES; launch->kernel; launch++) run(context, queue, program, launch);
    return 0;
}
