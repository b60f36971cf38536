/* Calls a GEMM many times in a row, so that Python's own time stays out of the measurement.
 * gemm_library.py compiles it after farm_gemm.h. All matrices are dense, and stored by rows. */

typedef struct { int bits, m, n, k, transpose_a, transpose_b; } problem;

static cl_command_queue queue;
static cl_mem matrices[3];

/* Uses the first device. A, B and C all start as copies of `host`. */
int start(void *host, size_t bytes) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    if (!status) status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    if (status) return status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (!status) queue = clCreateCommandQueue(context, device, 0, &status);
    for (int i = 0; i < 3 && !status; i++) matrices[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, host, &status);
    return status;
}

int read_c(void *host, size_t bytes) {
    return clEnqueueReadBuffer(queue, matrices[2], CL_TRUE, 0, bytes, host, 0, NULL, NULL);
}

#define LDA (p->transpose_a ? p->m : p->k)
#define LDB (p->transpose_b ? p->k : p->n)
#define CALL(function, one) function(101, 111 + p->transpose_a, 111 + p->transpose_b, p->m, p->n, p->k, one, \
    matrices[0], 0, LDA, matrices[1], 0, LDB, 0, matrices[2], 0, p->n, &queue, NULL)

int call_farm(const problem *p, int count) {
    cl_int status = CL_SUCCESS;
    while (count-- && !status) {
        status = p->bits == 32 ? CALL(farm_gemm_single, 1) : p->bits == 64 ? CALL(farm_gemm_double, 1) : CALL(farm_gemm_half, 0x3c00);
    }
    return status ? status : clFinish(queue);
}

typedef int clblast_sgemm(int, int, int, size_t, size_t, size_t, float, cl_mem, size_t, size_t, cl_mem, size_t, size_t,
                          float, cl_mem, size_t, size_t, cl_command_queue *, cl_event *);

int call_clblast(clblast_sgemm *sgemm, const problem *p, int count) {
    cl_int status = CL_SUCCESS;
    while (count-- && !status) status = CALL(sgemm, 1);
    return status ? status : clFinish(queue);
}

typedef int cublas_gemm_ex(void *handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha,
                           const void *a, int a_type, int lda, const void *b, int b_type, int ldb, const void *beta,
                           void *c, int c_type, int ldc, int compute_type, int algorithm);

/* cuBLAS stores matrices by columns, so it is asked for the transposed product. */
int call_cublas(cublas_gemm_ex *gemm, void *handle, void *const on_device[3], int type, int compute_type, const problem *p, int count) {
    const float narrow[2] = {1, 0};
    const double wide[2] = {1, 0};
    const void *alpha = p->bits == 64 ? (const void *)wide : narrow, *beta = p->bits == 64 ? (const void *)(wide + 1) : narrow + 1;
    int status = 0;
    while (count-- && !status) {
        status = gemm(handle, p->transpose_b, p->transpose_a, p->n, p->m, p->k, alpha, on_device[1], type, LDB,
                      on_device[0], type, LDA, beta, on_device[2], type, p->n, compute_type, -1);
    }
    return status;
}
