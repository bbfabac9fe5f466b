/* MLX sends every f32 matrix product on a CPU to sgemm, which repacks the whole matrix even to multiply
 * a single row by it, as decoding does. This stands in front of it and sends those to sgemv. */

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

static void (*gemm)(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
static void (*gemv)(int, int, int, int, float, const float *, int, const float *, int, float, float *, int);

void cutaway_use_blas(void *real_gemm, void *real_gemv) {
    gemm = real_gemm;
    gemv = real_gemv;
}

void cblas_sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float *a, int lda,
                 const float *b, int ldb, float beta, float *c, int ldc) {
    int stride = a_form == PLAIN ? 1 : lda;
    if (order != ROW_MAJOR || m != 1 || k == 0)
        gemm(order, a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    else if (b_form == PLAIN)
        gemv(order, TRANSPOSED, k, n, alpha, b, ldb, a, stride, beta, c, 1);
    else
        gemv(order, PLAIN, n, k, alpha, b, ldb, a, stride, beta, c, 1);
}
