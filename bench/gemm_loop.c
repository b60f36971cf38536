/* Calls a GEMM many times in a row, so that Python's own time stays out of the measurement.
 * shapes.py compiles it after an exported header, with GEMM(name) giving that header's names. */

#include <stddef.h>

static cl_command_queue queue;
static cl_mem matrices[3];
static GEMM() gemm;

/* Uses the first device. The matrices are A, B and C. */
int start(void *const hosts[3], const size_t bytes[3]) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    if (!status) status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    if (status) return status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (!status) queue = clCreateCommandQueue(context, device, 0, &status);
    for (int i = 0; i < 3 && !status; i++) {
        matrices[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes[i], hosts[i], &status);
    }
    return status ? status : GEMM(_create)(&gemm, context, device);
}

int call_farm(int count, int m, int n, int k) {
    cl_int status = CL_SUCCESS;
    while (count-- && !status) {
        status = GEMM(_launch)(&gemm, queue, m, n, k, 1, 0, matrices[0], matrices[1], matrices[2], NULL);
    }
    return status ? status : clFinish(queue);
}

int read_c(void *host, size_t bytes) {
    return clEnqueueReadBuffer(queue, matrices[2], CL_TRUE, 0, bytes, host, 0, NULL, NULL);
}

typedef int cublas_gemm_ex(void *handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha,
                           const void *a, int a_type, int lda, const void *b, int b_type, int ldb, const void *beta,
                           void *c, int c_type, int ldc, int compute_type, int algorithm);

/* cuBLAS stores matrices by columns, so it is asked for the transposed product. */
int call_cublas(cublas_gemm_ex *call, void *handle, void *const on_device[3], int type, int compute_type,
                int count, int m, int n, int k) {
    const GEMM(_scalar) alpha = 1, beta = 0;
    int status = 0;
    while (count-- && !status) {
        status = call(handle, 0, 0, n, m, k, &alpha, on_device[1], type, n, on_device[0], type, k, &beta,
                      on_device[2], type, n, compute_type, -1);
    }
    return status;
}
