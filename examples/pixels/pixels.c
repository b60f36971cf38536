// An ordinary OpenCL program that knows nothing of farm. It runs the kernels of pixels.cl on a made-up picture.
//
//     pixels pixels.cl WIDTH HEIGHT [RADIUS [ROUNDS]]
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { KERNELS = 4 };

static void check(cl_int error, const char *what) {
    if (error == CL_SUCCESS) return;
    fprintf(stderr, "%s: error %d\n", what, error);
    exit(1);
}

int main(int count, char **words) {
    static char text[1 << 16];
    FILE *file = count >= 4 ? fopen(words[1], "r") : NULL;
    if (!file) {
        fputs("usage: pixels pixels.cl WIDTH HEIGHT [RADIUS [ROUNDS]]\n", stderr);
        return 2;
    }
    check(fread(text, 1, sizeof text - 1, file) == 0, "reading the source");
    fclose(file);
    const int width = atoi(words[2]), height = atoi(words[3]);
    const int radius = count > 4 ? atoi(words[4]) : 2, rounds = count > 5 ? atoi(words[5]) : 10;
    const size_t pixels = (size_t)width * height, sizes[] = {width, height};
    unsigned char *bytes = malloc(3 * pixels);
    if (!bytes) return 1;
    unsigned state = 1;
    for (size_t i = 0; i < 3 * pixels; i++) bytes[i] = (state = state * 1664525 + 1013904223) >> 24;

    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL), "building");

    // Each kernel reads what the one before it has written.
    const char *names[KERNELS] = {"grey", "box", "threshold", "flip"};
    const int settings[KERNELS] = {-1, radius, 127, -1};
    cl_mem buffers[KERNELS + 1] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 3 * pixels, bytes, NULL)};
    cl_kernel kernels[KERNELS];
    for (int k = 0; k < KERNELS; k++) {
        buffers[k + 1] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, pixels, bytes, NULL);
        kernels[k] = clCreateKernel(program, names[k], NULL);
        clSetKernelArg(kernels[k], 0, sizeof(cl_mem), &buffers[k]);
        clSetKernelArg(kernels[k], 1, sizeof(cl_mem), &buffers[k + 1]);
        clSetKernelArg(kernels[k], 2, sizeof width, &width);
        clSetKernelArg(kernels[k], 3, sizeof height, &height);
        if (settings[k] >= 0) clSetKernelArg(kernels[k], 4, sizeof(int), &settings[k]);
    }
    for (int launch = 0; launch < KERNELS * rounds; launch++) {
        check(clEnqueueNDRangeKernel(queue, kernels[launch % KERNELS], 2, NULL, sizes, NULL, 0, NULL, NULL), "launching");
    }
    for (int k = 0; k < KERNELS; k++) {
        check(clEnqueueReadBuffer(queue, buffers[k + 1], CL_TRUE, 0, pixels, bytes, 0, NULL, NULL), "reading");
        unsigned sum = 0;
        for (size_t i = 0; i < pixels; i++) sum = 31 * sum + bytes[i];
        printf("%s %08x\n", names[k], sum);
    }
    free(bytes);
    return 0;
}
