// Vectorised f32 kernels for MLX's Linux CPU build, whose own are scalar.
//
// Loaded before MLX, each function here stands in front of MLX's of the same name. It takes the usual case, and
// passes anything else on: other types, a GPU, and arrays that are being differentiated.

#include <dlfcn.h>
#include <cmath>
#include <cstring>

#include "mlx/backend/cpu/encoder.h"
#include "mlx/fast.h"
#include "mlx/ops.h"
#include "mlx/primitives.h"

extern "C" {
#ifdef __x86_64__  // glibc has vector forms of these
#pragma omp declare simd notinbranch
float expf(float) noexcept;
#pragma omp declare simd notinbranch
float erff(float) noexcept;
#pragma omp declare simd notinbranch
float tanhf(float) noexcept;
#endif
void cblas_sgemv(int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
}

using namespace mlx::core;
using Arrays = std::vector<array>;
using Maybe = const std::optional<array>&;
enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

// The function of the same name in the library that this one stands in front of.
template <class Function>
static Function* behind(Function* ours) {
    Dl_info self;
    dladdr((void*)ours, &self);
    return (Function*)dlsym(RTLD_NEXT, self.dli_sname);
}

// A node of MLX's lazy graph that runs a function of ours.
class Kernel : public UnaryPrimitive {
  public:
    using Work = std::function<void(const Arrays&, float*)>;
    Kernel(Stream stream, Work work) : UnaryPrimitive(stream), work_(std::move(work)) {}
    const char* name() const override { return "Kernel"; }
    void eval_gpu(const Arrays&, array&) override {}
    void eval_cpu(const Arrays& inputs, array& output) override {
        output.set_data(allocator::malloc(output.nbytes()));
        Arrays held;
        for (auto& input : inputs) held.push_back(array::unsafe_weak_copy(input));
        cpu::get_command_encoder(stream()).dispatch(
            [work = work_, held = std::move(held), out = output.data<float>()] { work(held, out); });
    }

  private:
    Work work_;
};

static array kernel(Shape shape, Arrays inputs, StreamOrDevice where, Kernel::Work work) {
    return array(std::move(shape), float32, std::make_shared<Kernel>(to_stream(where), work), std::move(inputs));
}

static bool usual(std::initializer_list<const array*> inputs, StreamOrDevice where) {
    for (auto* input : inputs)
        if (input->dtype() != float32 || input->is_tracer() || !input->ndim() || !input->size()) return false;
    return to_stream(where).device == Device::cpu;
}

// Where the `index`th block of an array's last `axes` axes begins.
static long start_of(const array& a, long index, int axes) {
    long start = 0;
    for (int axis = a.ndim() - axes - 1; axis >= 0; index /= a.shape(axis--))
        start += index % a.shape(axis) * a.strides()[axis];
    return start;
}

// A block of the last one or two axes, as BLAS wants it. It is copied only if its rows are not contiguous.
struct Matrix {
    const float* data;
    long stride;
    std::vector<float> copy;
    Matrix(const array& a, long index, int axes = 1) : data(a.data<float>() + start_of(a, index, axes)) {
        long rows = axes == 2 ? a.shape(-2) : 1, columns = a.shape(-1), step = a.strides().back();
        stride = rows > 1 ? a.strides()[a.ndim() - 2] : columns;
        if ((step == 1 || columns == 1) && stride >= columns) return;
        for (long place = 0; place < rows * columns; place++)
            copy.push_back(data[place / columns * stride + place % columns * step]);
        data = copy.data();
        stride = columns;
    }
};

// `each` gets a row of the first input, the row to write, their length, the row's number, and all the inputs.
template <class Each>
static array by_row(Arrays inputs, StreamOrDevice where, Each each) {
    Shape shape = inputs[0].shape();
    return kernel(shape, std::move(inputs), where, [each](const Arrays& in, float* out) {
        long size = in[0].shape(-1), rows = in[0].size() / size;
        for (long row = 0; row < rows; row++) each(Matrix(in[0], row).data, out + row * size, size, row, in);
    });
}

#define EACH(index, count) _Pragma("omp simd") for (long index = 0; index < (count); index++)
#define STRING(text) #text
#define REDUCE(how, index, count) _Pragma(STRING(omp simd reduction(how))) for (long index = 0; index < (count); index++)

static float exponentials(const float* in, float* out, long size, float& highest) {
    float top = -INFINITY, total = 0;
    REDUCE(max : top, i, size) top = in[i] > top ? in[i] : top;
    REDUCE(+ : total, i, size) {
        float gap = in[i] - top;  // the vector exponential is slow near underflow
        total += out[i] = expf(gap > -80 ? gap : -80) * (gap > -80);
    }
    highest = top;
    return total;
}

static void normalise_exponentials(const float* in, float* out, long size) {
    float highest, share = 1 / exponentials(in, out, size, highest);
    EACH(i, size) out[i] *= share;
}

// A product with packed weights, for 4 or 8 bits. A vector holds 8 words, and takes one value from each at a time.
typedef float Floats __attribute__((vector_size(32), aligned(4)));
typedef int Words __attribute__((vector_size(32), aligned(4)));
constexpr int MOST_UNPACKED_ROWS = 24;  // past this, expanding the weights for BLAS pays

template <int BITS>
struct Packed {
    static constexpr int PER_WORD = 32 / BITS, BLOCK = 8 * PER_WORD, MASK = (1 << BITS) - 1;
    const Words* words;
    const float *scales, *biases;
    long outputs, width;
    int group_shift;

    Floats spread(const float* of_groups, long place) const {
        float low = of_groups[place >> group_shift], high = of_groups[(place + BLOCK / 2) >> group_shift];
        return Floats{low, low, low, low, high, high, high, high};
    }

    // `left` holds each row's blocks in the order of unpacking, scaled to undo the shift that is left out.
    template <int ROWS>
    void multiply(const Floats* left, float* out, long output) const {
        long blocks = width / BLOCK;
        Floats totals[ROWS] = {};
        for (long block = 0; block < blocks; block++) {
            long place = output * width + block * BLOCK;
            Words packed = words[place / BLOCK];
            __builtin_prefetch(words + place / BLOCK + 64);
            Floats sums[ROWS] = {};
#pragma GCC unroll 8
            for (int part = 0; part < PER_WORD; part++) {
                Words values = part + 1 < PER_WORD ? packed & MASK << part * BITS : packed >> (32 - BITS) & MASK;
                Floats unpacked = __builtin_convertvector(values, Floats);
#pragma GCC unroll 8
                for (int row = 0; row < ROWS; row++)
                    sums[row] += unpacked * left[(row * blocks + block) * (PER_WORD + 1) + part];
            }
            Floats scale = spread(scales, place), bias = spread(biases, place);
#pragma GCC unroll 8
            for (int row = 0; row < ROWS; row++)
                totals[row] += sums[row] * scale + left[(row * blocks + block) * (PER_WORD + 1) + PER_WORD] * bias;
        }
        for (int row = 0; row < ROWS; row++) {
            Floats t = totals[row];
            out[row * outputs + output] = ((t[0] + t[4]) + (t[1] + t[5])) + ((t[2] + t[6]) + (t[3] + t[7]));
        }
    }

    void few_rows(const array& x, long rows, float* out) const {
        long blocks = width / BLOCK, size = blocks * (PER_WORD + 1);
        std::vector<float> ordered(rows * size * 8);
        for (long row = 0; row < rows; row++) {
            Matrix left(x, row);
            for (long place = 0; place < width; place++) {
                float* block = &ordered[(row * size + place / BLOCK * (PER_WORD + 1)) * 8 + place % BLOCK / PER_WORD];
                int part = place % PER_WORD;
                block[part * 8] = left.data[place] / (part + 1 < PER_WORD ? 1 << part * BITS : 1);
                block[PER_WORD * 8] += left.data[place];
            }
        }
        auto* left = (const Floats*)ordered.data();
        // One row leaves the other cores to Python, which is building the next pass meanwhile.
#pragma omp parallel for if (rows > 1 || outputs * width > 3000000)
        for (long output = 0; output < outputs; output++) {
            long row = 0;
            for (; row + 4 <= rows; row += 4) multiply<4>(left + row * size, out + row * outputs, output);
            for (; row + 2 <= rows; row += 2) multiply<2>(left + row * size, out + row * outputs, output);
            if (row < rows) multiply<1>(left + row * size, out + row * outputs, output);
        }
    }

    void many_rows(const array& x, long rows, float* out) const {
        std::vector<float> left(rows * width);
        for (long row = 0; row < rows; row++) memcpy(&left[row * width], Matrix(x, row).data, width * sizeof(float));
        long most = std::min(std::max(1000000 / width, 1L), outputs);
        std::unique_ptr<float[]> expanded(new float[most * width]);
        constexpr Words SHIFTS = {0, BITS, 2 * BITS, 3 * BITS, 4 * BITS % 32, 5 * BITS % 32, 6 * BITS % 32, 7 * BITS % 32};
        for (long first = 0; first < outputs; first += most) {
            long count = std::min(most, outputs - first);
            for (long place = first * width; place < (first + count) * width; place += 8) {
                const int* word = (const int*)words + place / PER_WORD;
                int low = word[0], high = word[BITS / 8];
                Words values = Words{low, low, low, low, high, high, high, high} >> SHIFTS & MASK;
                *(Floats*)&expanded[place - first * width] =
                    __builtin_convertvector(values, Floats) * scales[place >> group_shift] + biases[place >> group_shift];
            }
            cblas_sgemm(ROW_MAJOR, PLAIN, TRANSPOSED, rows, count, width, 1, left.data(), width, expanded.get(), width,
                        0, out + first, outputs);
        }
    }

    static void run(const Arrays& in, float* out) {
        long width = in[0].shape(-1), rows = in[0].size() / width;
        Packed weights{in[1].data<Words>(), in[2].data<float>(), in[3].data<float>(), in[1].shape(0), width,
                       __builtin_ctzl(width / in[2].shape(1))};
        rows > MOST_UNPACKED_ROWS ? weights.many_rows(in[0], rows, out) : weights.few_rows(in[0], rows, out);
    }
};

// sgemm repacks the whole matrix even to multiply one row by it, as decoding does.
extern "C" void cblas_sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float* a, int lda,
                            const float* b, int ldb, float beta, float* c, int ldc) {
    static auto* blas = behind(cblas_sgemm);
    if (order != ROW_MAJOR || m != 1 || k == 0) return blas(order, a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    int step = a_form == PLAIN ? 1 : lda;
    if (b_form == PLAIN) return cblas_sgemv(order, TRANSPOSED, k, n, alpha, b, ldb, a, step, beta, c, 1);
    cblas_sgemv(order, PLAIN, n, k, alpha, b, ldb, a, step, beta, c, 1);
}

namespace mlx::core {

array quantized_matmul(const array& x, const array& w, const array& scales, Maybe biases, bool transpose,
                       std::optional<int> group_size, std::optional<int> bits, const std::string& mode, StreamOrDevice s) {
    static auto* own = behind(quantized_matmul);
    bool fits = transpose && mode == "affine" && biases && w.ndim() == 2 && (bits == 4 || bits == 8) && group_size &&
                usual({&x, &scales, &*biases}, s) && x.shape(-1) % 64 == 0 && x.shape(-1) * *bits == w.shape(1) * 32 &&
                x.shape(-1) == scales.shape(-1) * *group_size;
    if (!fits) return own(x, w, scales, biases, transpose, group_size, bits, mode, s);
    auto dense = [&](const array& a) { return a.is_available() && a.flags().row_contiguous ? a : contiguous(a, false, s); };
    Shape shape = x.shape();
    shape.back() = w.shape(0);
    return kernel(shape, {x, dense(w), dense(scales), dense(*biases)}, s, bits == 4 ? Packed<4>::run : Packed<8>::run);
}

#define ELEMENTWISE(name, formula)                                                             \
    array name(const array& x, StreamOrDevice s) {                                             \
        static auto* own = behind<array(const array&, StreamOrDevice)>(name);                  \
        if (!usual({&x}, s)) return own(x, s);                                                 \
        return by_row({x}, s, [](const float* in, float* out, long size, long, const Arrays&) { \
            EACH(i, size) out[i] = formula;                                                    \
        });                                                                                    \
    }
ELEMENTWISE(sigmoid, 1 / (1 + expf(in[i] > -80 ? -in[i] : 80)))
ELEMENTWISE(erf, erff(in[i]))
ELEMENTWISE(tanh, tanhf(in[i]))

array softmax(const array& x, const std::vector<int>& axes, bool precise, StreamOrDevice s) {
    static auto* own = behind<array(const array&, const std::vector<int>&, bool, StreamOrDevice)>(softmax);
    if (!usual({&x}, s) || axes.size() != 1 || (axes[0] + 1) % (int)x.ndim()) return own(x, axes, precise, s);
    return by_row({x}, s, [](const float* in, float* out, long size, long, const Arrays&) {
        normalise_exponentials(in, out, size);
    });
}

array logsumexp(const array& x, const std::vector<int>& axes, bool keepdims, StreamOrDevice s) {
    static auto* own = behind<array(const array&, const std::vector<int>&, bool, StreamOrDevice)>(logsumexp);
    if (!usual({&x}, s) || axes.size() != 1 || (axes[0] + 1) % (int)x.ndim()) return own(x, axes, keepdims, s);
    Shape shape = x.shape();
    keepdims ? void(shape.back() = 1) : shape.pop_back();
    return kernel(shape, {x}, s, [](const Arrays& in, float* out) {
        std::vector<float> scratch(in[0].shape(-1));
        for (size_t row = 0; row < in[0].size() / scratch.size(); row++) {
            float highest, total = exponentials(Matrix(in[0], row).data, scratch.data(), scratch.size(), highest);
            out[row] = highest + logf(total);
        }
    });
}

namespace fast {

static bool is_gain(Maybe gain, const array& x, StreamOrDevice s) {
    return gain && usual({&x, &*gain}, s) && gain->shape() == Shape{x.shape(-1)};
}

// With a third input, the mean is taken out first, and that input is added last.
static array norm(Arrays inputs, float eps, StreamOrDevice s) {
    return by_row(std::move(inputs), s, [eps](const float* in, float* out, long size, long, const Arrays& all) {
        Matrix gain(all[1], 0), bias(all.back(), 0);
        float total = 0, squares = 0, centred = all.size() == 3;
        REDUCE(+ : total, i, size) total += in[i];
        float mean = centred * total / size;
        REDUCE(+ : squares, i, size) squares += (in[i] - mean) * (in[i] - mean);
        float scale = 1 / sqrtf(squares / size + eps);
        EACH(i, size) out[i] = (in[i] - mean) * scale * gain.data[i] + centred * bias.data[i];
    });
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
    return kernel(x.shape(), {x, offset}, s, [=](const Arrays& in, float* out) {
        long size = in[0].shape(-1), length = in[0].shape(-2), half = dims / 2;
        long rows = in[0].size() / size, rows_per_offset = rows / in[1].size();
        std::vector<float> sines(length * half), cosines(length * half);
        auto tabulate = [&](int first) {
            for (long pair = 0; pair < half; pair++) {
                float frequency = std::exp(-pair * (std::log(*base) / half));
                for (long place = 0; place < length; place++)
                    sincosf((first + place) * scale * frequency, &sines[place * half + pair], &cosines[place * half + pair]);
            }
        };
        long step = traditional ? 2 : 1, gap = traditional ? 1 : half;
        for (long row = 0; row < rows; row++, out += size) {
            if (row % rows_per_offset == 0) tabulate(in[1].data<int>()[start_of(in[1], row / rows_per_offset, 0)]);
            memcpy(out, Matrix(in[0], row).data, size * sizeof(float));
            const float *sine = &sines[row % length * half], *cosine = &cosines[row % length * half];
            EACH(pair, half) {
                float one = out[pair * step], other = out[pair * step + gap];
                out[pair * step] = one * cosine[pair] - other * sine[pair];
                out[pair * step + gap] = one * sine[pair] + other * cosine[pair];
            }
        }
    });
}

array scaled_dot_product_attention(const array& queries, const array& keys, const array& values, const float scale,
                                   int window, const std::string& mode, std::optional<array> mask, Maybe sinks,
                                   bool fused, StreamOrDevice s) {
    static auto* own = behind(scaled_dot_product_attention);
    bool fits = usual({&queries, &keys, &values}, s) && queries.ndim() == 4 && keys.ndim() == 4 && values.ndim() == 4 &&
                keys.shape(0) == queries.shape(0) && queries.shape(1) % keys.shape(1) == 0 && window < 0 && !sinks &&
                keys.shape(3) == queries.shape(3) && (!mask || mask->dtype() == bool_);
    if (!fits) return own(queries, keys, values, scale, window, mode, mask, sinks, fused, s);
    Arrays inputs = {queries, keys, values};
    Shape shape = queries.shape();
    if (mask) inputs.push_back(broadcast_to(*mask, {shape[0], shape[1], shape[2], keys.shape(2)}, s));
    shape.back() = values.shape(-1);
    return kernel(shape, inputs, s, [scale, is_causal = mode == "causal"](const Arrays& in, float* out) {
        long rows = in[0].shape(2), held = in[1].shape(2), width = in[2].shape(3), group = in[0].shape(1) / in[1].shape(1);
        std::vector<float> scores(rows * held);
        for (long head = 0; head < in[0].shape(0) * in[0].shape(1); head++) {
            Matrix query(in[0], head, 2), key(in[1], head / group, 2), value(in[2], head / group, 2);
            cblas_sgemm(ROW_MAJOR, PLAIN, TRANSPOSED, rows, held, in[0].shape(3), scale, query.data, query.stride,
                        key.data, key.stride, 0, scores.data(), held);
            for (long row = 0; row < rows; row++) {
                float* line = &scores[row * held];
                if (in.size() > 3) {
                    const bool* seen = in[3].data<bool>() + start_of(in[3], head * rows + row, 1);
                    long step = in[3].strides().back();
                    EACH(i, held) line[i] = seen[i * step] ? line[i] : -1e30f;
                }
                long visible = is_causal ? std::max(held - rows + row + 1, 1L) : held;
                normalise_exponentials(line, line, visible);
                std::fill(line + visible, line + held, 0.f);
            }
            cblas_sgemm(ROW_MAJOR, PLAIN, PLAIN, rows, width, held, 1, scores.data(), held, value.data, value.stride, 0,
                        out + head * rows * width, width);
        }
    });
}

}  // namespace fast
}  // namespace mlx::core
