// Attention of many queries to all the keys, as in an encoder. The keys are first laid out by column, so that a
// score needs no sum across a vector. That rounds in another way than attention.h, so no chat model comes here.
#pragma once

#include "attention.h"

constexpr int TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES;  // as many sums as fill the registers

// out[6][16] = left[6][depth] x right[depth][16]
static INLINE void multiply_tile(const float* left, long left_stride, const float* right, long depth, float* out, long out_stride) {
    Floats sums[TILE_ROWS][2] = {};
    for (long place = 0; place < depth; place++) UNROLLED(row, TILE_ROWS) UNROLLED(i, 2)
        sums[row][i] = multiply_add(left[row * left_stride + place] - Floats{}, ((const Floats*)right)[2 * place + i], sums[row][i]);
    UNROLLED(row, TILE_ROWS) UNROLLED(i, 2) ((Floats*)(out + row * out_stride))[i] = sums[row][i];
}

// in: queries, keys and values, each [batch, heads, tokens, width], with widths that are whole tiles.
static void attend_to_all(const Arrays& in, float* out, float scale) {
    constexpr int QUERIES = 4 * TILE_ROWS;
    long rows = in[0].shape(2), held = in[1].shape(2), key_width = in[1].shape(3), value_width = in[2].shape(3);
    long padded = ceil_div(held, TILE_COLUMNS) * TILE_COLUMNS;
    std::vector<float> key_tiles(padded * key_width), value_tiles(held * value_width);
    for (long head = 0; head < in[0].shape(0) * in[0].shape(1); head++) {
        Matrix queries(in[0], head, 2), keys(in[1], head, 2), values(in[2], head, 2);
        in_parallel(held, key_width + value_width, [&](long key) {
            float* column = &key_tiles[key / TILE_COLUMNS * TILE_COLUMNS * key_width + key % TILE_COLUMNS];
            for (long i = 0; i < key_width; i++) column[i * TILE_COLUMNS] = keys.data[key * keys.stride + i] * scale;
            for (long i = 0; i < value_width; i += TILE_COLUMNS)
                std::copy_n(values.data + key * values.stride + i, TILE_COLUMNS, &value_tiles[i * held + key * TILE_COLUMNS]);
        });
        in_parallel(ceil_div(rows, QUERIES), QUERIES * held * key_width / 8, [&](long block) {
            long first = block * QUERIES, count = std::min<long>(QUERIES, rows - first);
            std::vector<float> own(QUERIES * key_width), mixed(QUERIES * value_width);
            std::unique_ptr<float[]> scores(new float[QUERIES * padded]);
            for (long row = 0; row < count; row++)
                std::copy_n(queries.data + (first + row) * queries.stride, key_width, &own[row * key_width]);
            for (long key = 0; key < padded; key += TILE_COLUMNS) for (long row = 0; row < QUERIES; row += TILE_ROWS)
                multiply_tile(&own[row * key_width], key_width, &key_tiles[key * key_width], key_width, &scores[row * padded + key], padded);
            float totals[QUERIES], highest;
            for (long row = 0; row < count; row++) {
                float* line = &scores[row * padded];
                std::fill(line + held, line + padded, -INFINITY);
                totals[row] = exponentials(line, line, padded, highest);
            }
            for (long i = 0; i < value_width; i += TILE_COLUMNS) for (long row = 0; row < QUERIES; row += TILE_ROWS)
                multiply_tile(&scores[row * padded], padded, &value_tiles[i * held], held, &mixed[row * value_width + i], value_width);
            for (long row = 0; row < count; row++)
                EACH(i, value_width) out[(head * rows + first + row) * value_width + i] = mixed[row * value_width + i] / totals[row];
        });
    }
}
