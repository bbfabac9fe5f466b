// Products with weights that stay packed in 4 or 8 bits: a dense layer's, or experts'.
//
// The input is rounded to 8 bits, in blocks of 32 with a scale each, so that the sums are of whole numbers. Eight
// outputs are worked out at once, one in each lane. One row and many take the same steps.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph.h"
#include "threads.h"
#include "vectors.h"

constexpr int BLOCK = 32;
constexpr int MOST_ROWS = 32;  // that share one unpacking of the weights; more would not stay in the cache

struct InputBlock {
    int32_t quads[BLOCK / 4];  // four values in each, in the order that unpacking gives the weights
    float scale, sum;
};

template <int BITS>
static void round_block(const float* in, InputBlock& out) {
    float top = 0, spoilt = 0;
    REDUCE(max : top, i, BLOCK) top = fabsf(in[i]) > top ? fabsf(in[i]) : top;
    REDUCE(+ : spoilt, i, BLOCK) spoilt += in[i] * 0;  // a NaN must reach the output
    float steps = top > 1e-30f ? 127 / top : 0;
    int whole[BLOCK], sum = 0;
    constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves no bits for a fraction
    REDUCE(+ : sum, i, BLOCK) sum += whole[i] = in[i] * steps + ROUNDER - ROUNDER;
    int8_t bytes[BLOCK];
    // At 4 bits a word's low nibbles hold its even values, and its high nibbles the odd ones.
    UNROLLED(word, BLOCK / 8) UNROLLED(i, 8) bytes[8 * word + (BITS == 4 ? i % 2 * 4 + i / 2 : i)] = whole[8 * word + i];
    memcpy(out.quads, bytes, BLOCK);
    out.scale = top / 127 + spoilt;
    out.sum = out.scale * sum;
}

// Eight outputs' weights.
template <int BITS>
struct Tile {
    const int32_t* words;
    const float *scales, *biases;
    long blocks, groups;

    // A value for each group, as a vector for each group.
    void spread(const float* values, Floats* out) const {
        long group = 0;
        for (Ints four[4]; group + 4 <= groups; group += 4) {
            load_columns(values + group, groups, four);
            UNROLLED(i, 4) out[group + i] = (Floats)four[i];
        }
        for (; group < groups; group++) UNROLLED(lane, LANES) out[group][lane] = values[lane * groups + group];
    }

    static INLINE Ints dot(const Ints* low, const Ints* high, const InputBlock& in) {
        ByteDots first, second;
        if (BITS == 4) {
            UNROLLED(word, 4) first.add(low[word], in.quads[2 * word]), first.add(high[word], in.quads[2 * word + 1]);
            return first.total();
        }
        UNROLLED(word, BITS) first.add(low[word], in.quads[word]), second.add(high[word], in.quads[word]);
        return first.total() + (second.total() << 4);
    }

    // `in` holds the first block of every row, then the second, and so on.
    INLINE void multiply(const InputBlock* in, long rows, Floats* __restrict totals) const {
        Floats group_scales[groups], group_biases[groups];
        spread(scales, group_scales);
        spread(biases, group_biases);
        long stride = blocks * BITS, shift = __builtin_ctzl(blocks / groups);
        for (long row = 0; row < rows; row++) totals[row] = Floats{};
        for (long block = 0; block < blocks; block++) {
            // The processor does not see eight short streams coming, so ask for the next tile.
            UNROLLED(line, BITS / 2) __builtin_prefetch(words + LANES * (stride + block * BITS) + 16 * line);
            __builtin_prefetch(scales + LANES * (groups + (block >> shift)));
            __builtin_prefetch(biases + LANES * (groups + (block >> shift)));
            Ints low[BITS], high[BITS];
            UNROLLED(part, BITS / 4) load_columns(words + block * BITS + 4 * part, stride, low + 4 * part);
            UNROLLED(word, BITS) high[word] = low[word] >> 4 & 0x0F0F0F0F, low[word] &= 0x0F0F0F0F;
            Floats scale = group_scales[block >> shift], bias = group_biases[block >> shift];
            for (long row = 0; row < rows; row++, in++) {
                Floats sums = __builtin_convertvector(dot(low, high, *in), Floats);
                totals[row] = multiply_add(sums, scale * in->scale, multiply_add(bias, in->sum - Floats{}, totals[row]));
            }
        }
    }
};

// in: the input, the weights, their scales and their biases; with experts, also the expert for each row.
template <int BITS>
static void multiply_packed(const Arrays& in, float* out) {
    long width = in[0].shape(-1), rows = in[0].size() / width, outputs = in[1].shape(-2);
    long blocks = width / BLOCK, groups = in[2].shape(-1), tiles = ceil_div(outputs, LANES);

    std::vector<uint32_t> experts(rows);
    if (in.size() > 4)
        for (long row = 0; row < rows; row++)
            experts[row] = std::min<uint32_t>(in[4].data<uint32_t>()[start_of(in[4], row, 1)], in[1].shape(0) - 1);
    std::vector<long> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](long one, long other) { return experts[one] < experts[other]; });

    struct Run { long first, count; };  // of rows in that order, all for one expert
    std::vector<Run> runs;
    for (long place = 0; place < rows; runs.back().count++, place++)
        if (!place || runs.back().count == MOST_ROWS || experts[order[place]] != experts[order[place - 1]])
            runs.push_back({place, 0});
    long usual_rows = rows / runs.size();

    std::unique_ptr<InputBlock[]> rounded(new InputBlock[rows * blocks]);
    in_parallel(runs.size(), 2 * usual_rows * width, [&](long number) {
        auto [first, count] = runs[number];
        for (long row = 0; row < count; row++) {
            Matrix line(in[0], order[first + row]);
            for (long block = 0; block < blocks; block++)
                round_block<BITS>(line.data + block * BLOCK, rounded[first * blocks + block * count + row]);
        }
    });

    in_parallel(runs.size() * tiles, usual_rows * width / 2, [&](long number) {
        auto [first, count] = runs[number / tiles];
        long output = std::min(number % tiles * LANES, outputs - LANES);  // a last tile that is short overlaps
        long line = experts[order[first]] * outputs + output;
        Tile<BITS> tile{in[1].data<int32_t>() + line * blocks * BITS, in[2].data<float>() + line * groups,
                        in[3].data<float>() + line * groups, blocks, groups};
        Floats totals[MOST_ROWS];
        // Told that there is one row, the compiler keeps its total in a register.
        count == 1 ? tile.multiply(&rounded[first * blocks], 1, totals) : tile.multiply(&rounded[first * blocks], count, totals);
        for (long row = 0; row < count; row++) *(Floats*)(out + order[first + row] * outputs + output) = totals[row];
    });
}
