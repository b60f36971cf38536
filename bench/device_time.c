// Preload this into any OpenCL program. It appends each launch's kernel and nanoseconds to the file that
// DEVICE_TIME_FILE names, from the driver's own events. It sits in the first platform's dispatch table, outside farm's hooks.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_icd_dispatch inner;
static int file;

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties bits, cl_int *error) {
    return inner.clCreateCommandQueue(context, device, bits | CL_QUEUE_PROFILING_ENABLE, error);
}

static cl_command_queue create_listed(cl_context context, cl_device_id device, const cl_queue_properties *list, cl_int *error) {
    return create_queue(context, device, list && list[0] == CL_QUEUE_PROPERTIES ? list[1] : 0, error);
}

static void ended(cl_event event, cl_int status, void *name) {
    cl_ulong start = 0, end = 0;
    inner.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    inner.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    if (status == CL_COMPLETE) dprintf(file, "%s %lu\n", (char *)name, (unsigned long)(end - start));
    free(name);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global,
                     const size_t *local, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    cl_event own = NULL;
    char name[512] = "";
    const cl_int status = inner.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, &own);
    if (status != CL_SUCCESS) return status;
    inner.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    inner.clSetEventCallback(own, CL_COMPLETE, ended, strdup(name));
    if (event) *event = own;
    else inner.clReleaseEvent(own);
    return status;
}

// A driver may call back a little after the program has seen its launch end.
static void wait_for_callbacks(void) { usleep(100000); }

__attribute__((constructor)) static void start(void) {
    cl_platform_id platform;
    const char *path = getenv("DEVICE_TIME_FILE");
    if (!path || clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) return;
    file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    const size_t into_page = (size_t)table % getpagesize();
    if (mprotect((char *)table - into_page, into_page + sizeof inner, PROT_READ | PROT_WRITE) != 0) abort();
    inner = *table;
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_listed;
    table->clEnqueueNDRangeKernel = launch;
    atexit(wait_for_callbacks);
}
