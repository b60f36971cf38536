// An ordinary OpenCL program that knows nothing of farm. It centres a signal, and rounds it up to levels.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

enum { N = 64 };

static const char *SOURCE =
    "kernel void centre(global float *signal, float mean) {\n"
    "    signal[get_global_id(0)] -= mean;\n"
    "}\n"
    "kernel void quantize(global const float *signal, global int *levels) {\n"
    "    const size_t i = get_global_id(0);\n"
    "    levels[i] = convert_int_rtp(signal[i]);\n"
    "}\n";

int main(void) {
    float signal[N];
    int levels[N] = {0};
    for (int i = 0; i < N; i++) signal[i] = 0.5f * i;

    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        fputs("no OpenCL device\n", stderr);
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof signal, signal, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof levels, levels, NULL);

    const size_t size = N;
    const float mean = 16;
    cl_kernel centre = clCreateKernel(program, "centre", NULL), quantize = clCreateKernel(program, "quantize", NULL);
    clSetKernelArg(centre, 0, sizeof in, &in);
    clSetKernelArg(centre, 1, sizeof mean, &mean);
    clSetKernelArg(quantize, 0, sizeof in, &in);
    clSetKernelArg(quantize, 1, sizeof out, &out);
    clEnqueueNDRangeKernel(queue, centre, 1, NULL, &size, NULL, 0, NULL, NULL);
    clEnqueueNDRangeKernel(queue, quantize, 1, NULL, &size, NULL, 0, NULL, NULL);
    if (clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof levels, levels, 0, NULL, NULL)) return 1;
    printf("%g became %d\n", signal[1] - mean, levels[1]);
    return 0;
}
