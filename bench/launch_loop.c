// Prints the microseconds that one launch of a tiny kernel takes: with each waited for, and in batches.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <time.h>

enum { WARM_UP = 2000, LAUNCHES = 30000 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static double loop(cl_command_queue queue, cl_kernel kernel, int launches, int batch) {
    const size_t size = 64;
    const double began = seconds();
    for (int step = 1; step <= launches; step++) {
        clSetKernelArg(kernel, 1, sizeof step, &step);
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL) != CL_SUCCESS) return -1;
        if (step % batch == 0) clFinish(queue);
    }
    return 1e6 * (seconds() - began) / launches;
}

int main(void) {
    const char *source = "kernel void set(global int *out, int step) { out[get_global_id(0)] = step; }";
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "set", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, 256, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    loop(queue, kernel, WARM_UP, 1);
    printf("%f ", loop(queue, kernel, LAUNCHES, 1));
    printf("%f\n", loop(queue, kernel, LAUNCHES, 100));
    return 0;
}
