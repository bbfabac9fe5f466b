// Functions of one row at a time.
#pragma once

#include <cmath>

#include "graph.h"
#include "threads.h"
#include "vectors.h"

#ifdef __x86_64__  // glibc has vector forms of these
extern "C" {
#pragma omp declare simd notinbranch
float expf(float) noexcept;
#pragma omp declare simd notinbranch
float erff(float) noexcept;
#pragma omp declare simd notinbranch
float tanhf(float) noexcept;
}
#endif

// `each` gets a row of the first input, the row to write, their length, and all the inputs.
template <class Each>
static array by_row(Arrays inputs, StreamOrDevice where, Each each) {
    Shape shape = inputs[0].shape();
    return kernel(shape, std::move(inputs), where, [each](const Arrays& in, float* out) {
        long size = in[0].shape(-1);
        in_parallel(in[0].size() / size, 2 * size, [&](long row) { each(Matrix(in[0], row).data, out + row * size, size, in); });
    });
}

static float exponentials(const float* in, float* out, long size, float& highest) {
    float top = -INFINITY;
    REDUCE(max : top, i, size) top = in[i] > top ? in[i] : top;
    EACH(i, size) {
        float gap = in[i] - top;  // the vector exponential is slow near underflow
        out[i] = expf(gap > -80 ? gap : -80) * (gap > -80);
    }
    double total = 0;  // so that it hardly matters in which lane a value falls
    REDUCE(+ : total, i, size) total += out[i];
    highest = top;
    return total;
}

static void normalise_exponentials(const float* in, float* out, long size) {
    float highest, share = 1 / exponentials(in, out, size, highest);
    EACH(i, size) out[i] *= share;
}

// With a third input, the mean is taken out first, and that input is added last.
static array norm(Arrays inputs, float eps, StreamOrDevice s) {
    return by_row(std::move(inputs), s, [eps](const float* in, float* out, long size, const Arrays& all) {
        Matrix gain(all[1], 0), bias(all.back(), 0);
        float total = 0, squares = 0, centred = all.size() == 3;
        REDUCE(+ : total, i, size) total += in[i];
        float mean = centred * total / size;
        REDUCE(+ : squares, i, size) squares += (in[i] - mean) * (in[i] - mean);
        float scale = 1 / sqrtf(squares / size + eps);
        EACH(i, size) out[i] = (in[i] - mean) * scale * gain.data[i] + centred * bias.data[i];
    });
}

// in: the array, and the first position of each of its batch.
static void rotate(const Arrays& in, float* out, int dims, bool traditional, float base, float scale) {
    long size = in[0].shape(-1), length = in[0].shape(-2), half = dims / 2;
    long heads = in[0].size() / size / length / in[1].size();
    long step = traditional ? 2 : 1, gap = traditional ? 1 : half;
    std::vector<float> frequencies(half);
    for (long pair = 0; pair < half; pair++) frequencies[pair] = std::exp(-pair * (std::log(base) / half));
    in_parallel(in[1].size() * length, 40 * half + heads * size, [&](long token) {
        long batch = token / length, place = token % length;
        long position = in[1].data<int>()[start_of(in[1], batch, 0)] + place;
        std::vector<float> sines(half), cosines(half);
        for (long pair = 0; pair < half; pair++) sincosf(position * scale * frequencies[pair], &sines[pair], &cosines[pair]);
        for (long head = 0; head < heads; head++) {
            long row = (batch * heads + head) * length + place;
            float* line = (float*)memcpy(out + row * size, Matrix(in[0], row).data, size * sizeof(float));
            EACH(pair, half) {
                float one = line[pair * step], other = line[pair * step + gap];
                line[pair * step] = one * cosines[pair] - other * sines[pair];
                line[pair * step + gap] = one * sines[pair] + other * cosines[pair];
            }
        }
    });
}
