// Uses a tuned `scale` kernel, as `farm export` wrote it.
// Usage: main WINNER.cl
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1048576 };

static void check(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with status %d\n", what, status);
        exit(1);
    }
}

// The file's heading has lines such as `// local size:  [64] = [GROUP]`.
static size_t size_after(const char *text, const char *label) {
    const char *line = strstr(text, label);
    size_t size = 0;
    check(line && sscanf(line + strlen(label), " [%zu", &size) == 1 ? CL_SUCCESS : CL_INVALID_VALUE, label);
    return size;
}

int main(int argc, char **argv) {
    static char text[1 << 16];
    static float data[COUNT];
    FILE *file = argc >= 2 ? fopen(argv[1], "r") : NULL;
    if (!file) {
        fprintf(stderr, "usage: main WINNER.cl\n");
        return 2;
    }
    const size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    const size_t global = size_after(text, "// global size:"), local = size_after(text, "// local size:");
    for (int i = 0; i < COUNT; i++) {
        data[i] = (float)i;
    }

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "making a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "making a queue");

    // The winner's values are #defines at the top of the file, so it needs no build options.
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, &length, &status);
    check(status, "reading the source");
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "building");
    cl_kernel kernel = clCreateKernel(program, "scale", &status);
    check(status, "finding the kernel");

    const float factor = 2.0f;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, &status);
    check(status, "making a buffer");
    check(clSetKernelArg(kernel, 0, sizeof factor, &factor), "passing the factor");
    check(clSetKernelArg(kernel, 1, sizeof buffer, &buffer), "passing the buffer");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL), "launching");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL), "reading");
    printf("%d became %.0f\n", COUNT - 1, data[COUNT - 1]);
    return 0;
}
