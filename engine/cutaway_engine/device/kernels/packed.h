// Products with weights that stay packed in 4 or 8 bits: a dense layer's, or experts'.
//
// The input is rounded to 8 bits, in blocks of 32 with a scale each, so that the sums are of whole numbers. A tile of
// outputs is worked out at once, one in each lane. One row and many take the same steps.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph.h"
#include "threads.h"
#include "vectors.h"

constexpr int BLOCK = 32;
constexpr int MOST_ROWS = 64;  // that share one unpacking of the weights; more would not stay in the cache
constexpr int NARROW = 256;

struct Run { long first, count; };  // of rows in the order of their experts, all for one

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

// One block of a tile's weights, a nibble to a byte.
template <int BITS>
struct WeightBlock {
    WideInts low[BITS], high[BITS];
    WideFloats scale, bias;
};

// The one step that every product is made of. `totals` has a vector for each row and tile.
template <int ROWS, int TILES, int BITS>
static INLINE void add_block(const WeightBlock<BITS>* weights, const InputBlock* in, long stride, WideFloats* totals) {
    ByteDots lows[ROWS][TILES], highs[ROWS][TILES];
    UNROLLED(word, BITS) UNROLLED(row, ROWS) UNROLLED(tile, TILES) {
        // At 4 bits each nibble is a weight. At 8 the two are the digits of one.
        lows[row][tile].add(weights[tile].low[word], in[row * stride].quads[BITS == 4 ? 2 * word : word]);
        (BITS == 4 ? lows : highs)[row][tile].add(weights[tile].high[word], in[row * stride].quads[BITS == 4 ? 2 * word + 1 : word]);
    }
    UNROLLED(row, ROWS) UNROLLED(tile, TILES) {
        WideInts whole = lows[row][tile].total() + (BITS == 4 ? WideInts{} : highs[row][tile].total() << 4);
        WideFloats& total = totals[row * TILES + tile];
        total = multiply_add(weights[tile].bias, in[row * stride].sum - WideFloats{}, total);
        total = multiply_add(__builtin_convertvector(whole, WideFloats), weights[tile].scale * in[row * stride].scale, total);
    }
}

// A tile's weights, as MLX stores them.
template <int BITS>
struct Tile {
    const int32_t* words;
    const float *scales, *biases;
    long blocks, groups;

    // A value for each group, as a vector for each group.
    INLINE void spread(const float* values, WideFloats* out) const {
        long group = 0;
        for (WideInts four[4]; group + 4 <= groups; group += 4) {
            load_columns(values + group, groups, four);
            UNROLLED(i, 4) out[group + i] = (WideFloats)four[i];
        }
        for (; group < groups; group++) UNROLLED(lane, WIDE) out[group][lane] = values[lane * groups + group];
    }

    template <class Take>
    INLINE void unpack(Take take) const {
        WideFloats group_scales[groups], group_biases[groups];
        spread(scales, group_scales);
        spread(biases, group_biases);
        long stride = blocks * BITS, shift = __builtin_ctzl(blocks / groups);
        for (long block = 0; block < blocks; block++) {
            long group = block >> shift;
            // The processor does not see so many short streams coming, so ask for the next tile.
            UNROLLED(line, WIDE * BITS / 16) prefetch(words + WIDE * (stride + block * BITS) + 16 * line);
            prefetch(scales + WIDE * (groups + group));
            prefetch(biases + WIDE * (groups + group));
            WeightBlock<BITS> weights{.scale = group_scales[group], .bias = group_biases[group]};
            UNROLLED(part, BITS / 4) load_columns(words + block * BITS + 4 * part, stride, weights.low + 4 * part);
            UNROLLED(word, BITS) weights.high[word] = weights.low[word] >> 4 & 0x0F0F0F0F;
            UNROLLED(word, BITS) weights.low[word] &= 0x0F0F0F0F;
            take(block, weights);
        }
    }
};

// `in` holds one row after another. `totals` gets two vectors for each row.
template <int BITS>
static void multiply_tiles(const Tile<BITS> (&tiles)[2], const InputBlock* in, long rows, WideFloats* totals) {
    long blocks = tiles[0].blocks;
    if (rows == 1) {  // the weights go no further than the registers
        for (int tile = 0; tile < 2; tile++) {
            WideFloats total = {};
            tiles[tile].unpack([&](long block, auto& weights) { add_block<1, 1>(&weights, in + block, blocks, &total); });
            totals[tile] = total;
        }
        return;
    }
    struct alignas(64) Pair { WeightBlock<BITS> weights[2]; };
    static thread_local std::vector<Pair> scratch;
    if ((long)scratch.size() < blocks) scratch.resize(blocks);
    Pair* pairs = scratch.data();
    for (int tile = 0; tile < 2; tile++) tiles[tile].unpack([&](long block, auto& weights) { pairs[block].weights[tile] = weights; });
    auto multiply = [&]<int ROWS>(long row) {
        WideFloats sums[2 * ROWS] = {};
        for (long block = 0; block < blocks; block++) add_block<ROWS, 2>(pairs[block].weights, in + row * blocks + block, blocks, sums);
        UNROLLED(i, 2 * ROWS) totals[2 * row + i] = sums[i];
    };
    for (long row = 0; row + 2 <= rows; row += 2) multiply.template operator()<2>(row);
    if (rows % 2) multiply.template operator()<1>(rows - 1);
}

// In f32, for weights so narrow that rounding the input would gain little.
template <int BITS>
static void multiply_narrow(const Arrays& in, const std::vector<long>& order, long expert, Run run, float* out) {
    long width = in[0].shape(-1), outputs = in[1].shape(-2), shift = __builtin_ctzl(width / in[2].shape(-1));
    std::vector<float> rows(run.count * width);
    for (long row = 0; row < run.count; row++) std::copy_n(Matrix(in[0], order[run.first + row]).data, width, &rows[row * width]);
    constexpr Ints SHIFTS = {0, BITS, 2 * BITS, 3 * BITS, 4 * BITS % 32, 5 * BITS % 32, 6 * BITS % 32, 7 * BITS % 32};
    const float *scales = in[2].data<float>(), *biases = in[3].data<float>();
    for (long output = 0; output < outputs; output++) {
        Floats weights[NARROW / LANES];
        for (long i = 0, place = (expert * outputs + output) * width; i < width / LANES; i++, place += LANES) {
            const int32_t* word = in[1].data<int32_t>() + place * BITS / 32;
            int32_t low = word[0], high = word[BITS / 8];
            Ints values = Ints{low, low, low, low, high, high, high, high} >> SHIFTS & (1 << BITS) - 1;
            weights[i] = __builtin_convertvector(values, Floats) * scales[place >> shift] + biases[place >> shift];
        }
        for (long row = 0; row < run.count; row++) {
            Floats s = {};
            for (long i = 0; i < width / LANES; i++) s = multiply_add(weights[i], ((const Floats*)&rows[row * width])[i], s);
            out[order[run.first + row] * outputs + output] = ((s[0] + s[4]) + (s[1] + s[5])) + ((s[2] + s[6]) + (s[3] + s[7]));
        }
    }
}

// in: the input, the weights, their scales and their biases; with experts, also the expert for each row.
template <int BITS>
static void multiply_packed(const Arrays& in, float* out) {
    long width = in[0].shape(-1), rows = in[0].size() / width, outputs = in[1].shape(-2);
    long blocks = width / BLOCK, groups = in[2].shape(-1), pairs = ceil_div(outputs, 2 * WIDE);

    std::vector<uint32_t> experts(rows);
    if (in.size() > 4)
        for (long row = 0; row < rows; row++)
            experts[row] = std::min<uint32_t>(in[4].data<uint32_t>()[start_of(in[4], row, 1)], in[1].shape(0) - 1);
    std::vector<long> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](long one, long other) { return experts[one] < experts[other]; });

    std::vector<Run> runs;
    for (long place = 0; place < rows; runs.back().count++, place++)
        if (!place || runs.back().count == MOST_ROWS || experts[order[place]] != experts[order[place - 1]])
            runs.push_back({place, 0});
    if (width <= NARROW) {
        for (Run run : runs) multiply_narrow<BITS>(in, order, experts[order[run.first]], run, out);
        return;
    }

    std::unique_ptr<InputBlock[]> rounded(new InputBlock[rows * blocks]);
    in_parallel(rows, 2 * width, [&](long place) {
        Matrix line(in[0], order[place]);
        for (long block = 0; block < blocks; block++) round_block<BITS>(line.data + block * BLOCK, rounded[place * blocks + block]);
    });

    in_parallel(runs.size() * pairs, rows / runs.size() * width, [&](long number) {
        auto [first, count] = runs[number / pairs];
        Tile<BITS> tiles[2];
        long starts[2];
        for (int tile = 0; tile < 2; tile++) {
            starts[tile] = std::min((number % pairs * 2 + tile) * WIDE, outputs - WIDE);  // a short last tile overlaps
            long line = experts[order[first]] * outputs + starts[tile];
            tiles[tile] = {in[1].data<int32_t>() + line * blocks * BITS, in[2].data<float>() + line * groups,
                           in[3].data<float>() + line * groups, blocks, groups};
        }
        WideFloats totals[2 * MOST_ROWS];
        multiply_tiles(tiles, &rounded[first * blocks], count, totals);
        for (long row = 0; row < count; row++)
            UNROLLED(tile, 2) *(WideFloats*)(out + order[first + row] * outputs + starts[tile]) = totals[2 * row + tile];
    });
}
