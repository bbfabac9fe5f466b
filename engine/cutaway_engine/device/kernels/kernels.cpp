// Fast kernels for MLX's Linux CPU build, whose own are scalar and use one core.
//
// Loaded before MLX, each function here stands in front of MLX's of the same name. It takes the usual case, and
// passes anything else on: other types, a GPU, and arrays that are being differentiated.
//
// A row's result must not depend on the rows beside it, to the last bit. Products round their input to 8 bits, which
// turns the smallest difference into a visible one: a reply would change with batching, drafts or a warm cache.

#include "attention.h"
#include "encoder_attention.h"
#include "graph.h"
#include "mlx/fast.h"
#include "mlx/ops.h"
#include "packed.h"
#include "rows.h"

extern "C" {
void cblas_sgemv(int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
}

using Maybe = const std::optional<array>&;
enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };
constexpr int THIN = 32;

// An adapter's products, which sgemm would sum in one order for one row and in another for many.
static void multiply_thin(int m, int n, int k, const float* a, int lda, const float* b, int ldb, float* c, int ldc) {
    in_parallel(m, n * k / 2, [&](long row) {
        float* __restrict out = c + row * ldc;
        std::fill_n(out, n, 0.f);
        for (long place = 0; place < k; place++) EACH(i, n) out[i] += a[row * lda + place] * b[place * ldb + i];
    });
}

extern "C" void cblas_sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float* a, int lda,
                            const float* b, int ldb, float beta, float* c, int ldc) {
    static auto* blas = behind(cblas_sgemm);
    bool is_plain = order == ROW_MAJOR && a_form == PLAIN && b_form == PLAIN && alpha == 1 && beta == 0;
    if (is_plain && std::min(n, k) <= THIN) return multiply_thin(m, n, k, a, lda, b, ldb, c, ldc);
    if (order != ROW_MAJOR || m != 1 || k == 0) return blas(order, a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    // sgemm repacks the whole matrix even to multiply one row by it, as decoding does.
    int step = a_form == PLAIN ? 1 : lda;
    if (b_form == PLAIN) return cblas_sgemv(order, TRANSPOSED, k, n, alpha, b, ldb, a, step, beta, c, 1);
    cblas_sgemv(order, PLAIN, n, k, alpha, b, ldb, a, step, beta, c, 1);
}

namespace mlx::core {

static bool is_packed(const array& x, const array& w, const array& scales, Maybe biases, std::optional<int> group_size,
                      std::optional<int> bits, const std::string& mode, StreamOrDevice s) {
    return mode == "affine" && biases && (bits == 4 || bits == 8) && group_size && *group_size % BLOCK == 0 &&
           usual({&x, &scales, &*biases}, s) && w.dtype() == uint32 && w.shape(-2) >= WIDE &&
           x.shape(-1) * *bits == w.shape(-1) * 32 &&
           x.shape(-1) == scales.shape(-1) * *group_size && biases->shape() == scales.shape() &&
           scales.size() * *group_size * *bits == w.size() * 32;
}

static array packed_product(Arrays inputs, int bits, StreamOrDevice s) {
    Shape shape = inputs[0].shape();
    shape.back() = inputs[1].shape(-2);
    for (array* part : {&inputs[1], &inputs[2], &inputs[3]})
        if (!part->is_available() || !part->flags().row_contiguous) *part = contiguous(*part, false, s);
    return kernel(shape, std::move(inputs), s, bits == 4 ? multiply_packed<4> : multiply_packed<8>);
}

array quantized_matmul(const array& x, const array& w, const array& scales, Maybe biases, bool transpose,
                       std::optional<int> group_size, std::optional<int> bits, const std::string& mode, StreamOrDevice s) {
    static auto* own = behind(quantized_matmul);
    if (!transpose || w.ndim() != 2 || !is_packed(x, w, scales, biases, group_size, bits, mode, s))
        return own(x, w, scales, biases, transpose, group_size, bits, mode, s);
    return packed_product({x, w, scales, *biases}, *bits, s);
}

array gather_qmm(const array& x, const array& w, const array& scales, Maybe biases, std::optional<array> rows,
                 std::optional<array> experts, bool transpose, std::optional<int> group_size, std::optional<int> bits,
                 const std::string& mode, Maybe global_scale, bool sorted, StreamOrDevice s) {
    static auto* own = behind(gather_qmm);
    bool fits = transpose && w.ndim() == 3 && x.ndim() >= 2 && !rows && !global_scale && experts && experts->size() &&
                !experts->is_tracer() && issubdtype(experts->dtype(), integer) &&
                is_packed(x, w, scales, biases, group_size, bits, mode, s);
    if (!fits) return own(x, w, scales, biases, rows, experts, transpose, group_size, bits, mode, global_scale, sorted, s);
    Arrays paired = broadcast_arrays({x, expand_dims(astype(*experts, uint32, s), {-2, -1}, s)}, s);
    return packed_product({paired[0], w, scales, *biases, paired[1]}, *bits, s);
}

#define ELEMENTWISE(name, formula)                                                             \
    array name(const array& x, StreamOrDevice s) {                                             \
        static auto* own = behind<array(const array&, StreamOrDevice)>(name);                  \
        if (!usual({&x}, s)) return own(x, s);                                                 \
        return by_row({x}, s, [](const float* in, float* out, long size, const Arrays&) {      \
            EACH(i, size) out[i] = formula;                                                    \
        });                                                                                    \
    }
ELEMENTWISE(sigmoid, 1 / (1 + expf(in[i] > -80 ? -in[i] : 80)))
ELEMENTWISE(erf, erff(in[i]))
ELEMENTWISE(tanh, tanhf(in[i]))

array softmax(const array& x, const std::vector<int>& axes, bool precise, StreamOrDevice s) {
    static auto* own = behind<array(const array&, const std::vector<int>&, bool, StreamOrDevice)>(softmax);
    if (!usual({&x}, s) || axes.size() != 1 || (axes[0] + 1) % (int)x.ndim()) return own(x, axes, precise, s);
    return by_row({x}, s, [](const float* in, float* out, long size, const Arrays&) {
        normalise_exponentials(in, out, size);
    });
}

array logsumexp(const array& x, const std::vector<int>& axes, bool keepdims, StreamOrDevice s) {
    static auto* own = behind<array(const array&, const std::vector<int>&, bool, StreamOrDevice)>(logsumexp);
    if (!usual({&x}, s) || axes.size() != 1 || (axes[0] + 1) % (int)x.ndim()) return own(x, axes, keepdims, s);
    Shape shape = x.shape();
    keepdims ? void(shape.back() = 1) : shape.pop_back();
    return kernel(shape, {x}, s, [](const Arrays& in, float* out) {
        long size = in[0].shape(-1);
        in_parallel(in[0].size() / size, 4 * size, [&](long row) {
            std::vector<float> scratch(size);
            float highest, total = exponentials(Matrix(in[0], row).data, scratch.data(), size, highest);
            out[row] = highest + logf(total);
        });
    });
}

namespace fast {

static bool is_gain(Maybe gain, const array& x, StreamOrDevice s) {
    return gain && usual({&x, &*gain}, s) && gain->shape() == Shape{x.shape(-1)};
}

array rms_norm(const array& x, Maybe weight, float eps, StreamOrDevice s) {
    static auto* own = behind(rms_norm);
    return is_gain(weight, x, s) ? norm({x, *weight}, eps, s) : own(x, weight, eps, s);
}

array layer_norm(const array& x, Maybe weight, Maybe bias, float eps, StreamOrDevice s) {
    static auto* own = behind(layer_norm);
    return is_gain(weight, x, s) && is_gain(bias, x, s) ? norm({x, *weight, *bias}, eps, s) : own(x, weight, bias, eps, s);
}

array rope(const array& x, int dims, bool traditional, std::optional<float> base, float scale, const array& offset,
           Maybe freqs, StreamOrDevice s) {
    using Own = array(const array&, int, bool, std::optional<float>, float, const array&, Maybe, StreamOrDevice);
    static auto* own = behind<Own>(rope);
    bool has_offsets = x.ndim() >= 3 && offset.dtype() == int32 && (offset.size() == 1 || offset.shape() == Shape{x.shape(0)});
    if (!usual({&x}, s) || !has_offsets || !base || freqs || dims > x.shape(-1) || dims % 2)
        return own(x, dims, traditional, base, scale, offset, freqs, s);
    return kernel(x.shape(), {x, offset}, s, [=](const Arrays& in, float* out) { rotate(in, out, dims, traditional, *base, scale); });
}

array scaled_dot_product_attention(const array& queries, const array& keys, const array& values, const float scale,
                                   int window, const std::string& mode, std::optional<array> mask, Maybe sinks,
                                   bool fused, StreamOrDevice s) {
    static auto* own = behind(scaled_dot_product_attention);
    bool fits = usual({&queries, &keys, &values}, s) && queries.ndim() == 4 && keys.ndim() == 4 && values.ndim() == 4 &&
                keys.shape(0) == queries.shape(0) && queries.shape(1) % keys.shape(1) == 0 && window < 0 && !sinks &&
                keys.shape(3) == queries.shape(3) && queries.shape(3) % LANES == 0 && values.shape(3) % LANES == 0 &&
                (!mask || mask->dtype() == bool_);
    if (!fits) return own(queries, keys, values, scale, window, mode, mask, sinks, fused, s);
    Arrays inputs = {queries, keys, values};
    Shape shape = queries.shape();
    if (mask) inputs.push_back(broadcast_to(*mask, {shape[0], shape[1], shape[2], keys.shape(2)}, s));
    shape.back() = values.shape(-1);
    bool is_encoder = !mask && mode != "causal" && queries.shape() == keys.shape() && shape[2] >= 256;
    if (is_encoder && keys.shape(3) % TILE_COLUMNS == 0 && shape[3] % TILE_COLUMNS == 0)
        return kernel(shape, inputs, s, [scale](const Arrays& in, float* out) { attend_to_all(in, out, scale); });
    return kernel(shape, inputs, s, [scale, is_causal = mode == "causal"](const Arrays& in, float* out) {
        attend(in, out, scale, is_causal);
    });
}

}  // namespace fast
}  // namespace mlx::core
