// Attention in f32. Each sum runs in one fixed order, however many queries there are.
#pragma once

#include "graph.h"
#include "rows.h"
#include "threads.h"
#include "vectors.h"

// A few queries that share their keys and values.
struct Attention {
    static constexpr int MOST_QUERIES = 12;
    static constexpr int NEAR_KEYS = 48;  // as many as stay in the first cache while every query uses them
    const Matrix &keys, &values;
    long key_width, value_width;
    long count = 0, held = 0;  // queries, and the keys that any of them sees
    const float* queries[MOST_QUERIES];
    float *scores[MOST_QUERIES], *outputs[MOST_QUERIES];

    // Three queries at a time fill the registers.
    template <class Each>
    INLINE void in_threes(Each each) const {
        long first = 0;
        for (; first + 3 <= count; first += 3) each.template operator()<3>(first);
        if (count - first == 2) each.template operator()<2>(first);
        if (count - first == 1) each.template operator()<1>(first);
    }

    template <int ROWS>
    INLINE void score_four_keys(long first, long key, float scale) const {
        const float* four[4];
        UNROLLED(i, 4) four[i] = keys.data + std::min(key + i, held - 1) * keys.stride;
        Floats sums[ROWS][4] = {};
        for (long place = 0; place < key_width; place += LANES) UNROLLED(i, 4) UNROLLED(row, ROWS)
            sums[row][i] = multiply_add(*(const Floats*)(queries[first + row] + place), *(const Floats*)(four[i] + place), sums[row][i]);
        UNROLLED(row, ROWS) {
            Ints parts[4];
            UNROLLED(i, 4) parts[i] = (Ints)sums[row][i];
            transpose_fours(parts);
            Floats halves = ((Floats)parts[0] + (Floats)parts[1]) + ((Floats)parts[2] + (Floats)parts[3]);
            Floats totals = (halves + __builtin_shuffle(halves, Ints{4, 5, 6, 7, 0, 1, 2, 3})) * scale;
            memcpy(scores[first + row] + key, &totals, 4 * sizeof(float));
        }
    }

    template <int ROWS, int VECTORS>
    INLINE void add_values(long first, long place, long start) const {
        Floats sums[ROWS][VECTORS];
        UNROLLED(row, ROWS) UNROLLED(i, VECTORS) sums[row][i] = ((Floats*)(outputs[first + row] + place))[i];
        for (long key = start; key < std::min(start + NEAR_KEYS, held); key++) {
            const Floats* value = (const Floats*)(values.data + key * values.stride + place);
            UNROLLED(i, VECTORS) UNROLLED(row, ROWS)
                sums[row][i] = multiply_add(scores[first + row][key] - Floats{}, value[i], sums[row][i]);
        }
        UNROLLED(row, ROWS) UNROLLED(i, VECTORS) ((Floats*)(outputs[first + row] + place))[i] = sums[row][i];
    }

    void score(float scale) const {
        for (long key = 0; key < held; key += 4) in_threes([&]<int ROWS>(long first) { score_four_keys<ROWS>(first, key, scale); });
    }

    void mix() const {
        for (long row = 0; row < count; row++) std::fill_n(outputs[row], value_width, 0.f);
        for (long start = 0; start < held; start += NEAR_KEYS)
            in_threes([&]<int ROWS>(long first) {
                long place = 0;
                for (; place + 4 * LANES <= value_width; place += 4 * LANES) add_values<ROWS, 4>(first, place, start);
                for (; place < value_width; place += LANES) add_values<ROWS, 1>(first, place, start);
            });
    }
};

// in: queries, keys, values and perhaps a mask, each [batch, heads, tokens, width].
static void attend(const Arrays& in, float* out, float scale, bool is_causal) {
    long rows = in[0].shape(2), held = in[1].shape(2), key_width = in[1].shape(3), value_width = in[2].shape(3);
    long group = in[0].shape(1) / in[1].shape(1), sharing = group * rows;
    long size = std::min<long>(sharing, Attention::MOST_QUERIES), tasks = ceil_div(sharing, size);
    auto visible = [&](long row) { return is_causal ? std::max(held - rows + row + 1, 1L) : held; };

    in_parallel(in[1].shape(0) * in[1].shape(1) * tasks, size * held * key_width / 2, [&](long number) {
        long key_head = number / tasks, first = number % tasks * size;
        Matrix keys(in[1], key_head, 2), values(in[2], key_head, 2);
        Attention attention{keys, values, key_width, value_width, std::min(size, sharing - first)};
        auto row_of = [&](long query) { return (first + query) / group; };
        auto line_of = [&](long query) { return (key_head * group + (first + query) % group) * rows + row_of(query); };
        attention.held = visible(row_of(attention.count - 1));

        long padded = ceil_div(attention.held, 16) * 16;  // a scalar tail would round its exponentials another way
        std::unique_ptr<float[]> scores(new float[attention.count * padded]);
        std::vector<Matrix> queries;
        queries.reserve(attention.count);
        for (long query = 0; query < attention.count; query++) {
            attention.queries[query] = queries.emplace_back(in[0], line_of(query)).data;
            attention.scores[query] = &scores[query * padded];
            attention.outputs[query] = out + line_of(query) * value_width;
        }
        attention.score(scale);
        for (long query = 0; query < attention.count; query++) {
            float* line = attention.scores[query];
            if (in.size() > 3) {
                const bool* seen = in[3].data<bool>() + start_of(in[3], line_of(query), 1);
                long step = in[3].strides().back();
                EACH(i, attention.held) line[i] = seen[i * step] ? line[i] : -1e30f;
            }
            std::fill(line + visible(row_of(query)), line + padded, -INFINITY);
            normalise_exponentials(line, line, padded);
        }
        attention.mix();
    });
}
