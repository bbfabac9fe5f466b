"""The shapes that MLX's Metal kernels take. The sources that are named are in MLX's mlx/backend/metal."""

# quantized.cpp, qmm: a product of many rows works in tiles, and pays for whole ones.
TILE = 64

# quantized.cpp, GatherQMM::eval_gpu: with fewer rows for each expert, every row reads its expert for itself.
GROUPED_ROWS_PER_EXPERT = 4

# quantized.cpp, QuantizedMatmul::eval_gpu: a product that is not transposed shares a long sum among threads only
# for up to three rows. More go to the tiled kernel, which is worth it once they fill this many.
MOST_ROWS_WORTH_SPLITTING = 32

# What a quantised product of so many rows costs, against one row. Reported for an M4 Pro in MLX's issue 3852.
# That has no figure for 16, which take the same tile as 32.
PRODUCT_COSTS = {2: 1.0, 3: 1.1, 4: 1.4, 5: 1.75, 8: 2.8, 16: 4.5, 32: 4.5}

# scaled_dot_product_attention.cpp, has_fused_kernel and use_fallback, for all that follows.
MOST_VECTOR_ROWS = 8  # more queries than this go to the kernels for prefill
_VECTOR_WIDTHS = (64, 96, 128, 256)
_PREFILL_WIDTHS = (64, 72, 80, 96, 128)
_MOST_QUERIES_PER_KEY_HEAD = 32


def fused_rows(heads_per_key: int, width: int, keys: int, *, has_array_mask: bool) -> int:
    """How many rows of queries the kernel for decoding takes at once; 0 if it has no form for these heads."""
    if width == 512:
        return int(heads_per_key == 8 and keys >= 1024 and not has_array_mask)
    if width not in _VECTOR_WIDTHS:
        return 0
    return min(_MOST_QUERIES_PER_KEY_HEAD // heads_per_key, MOST_VECTOR_ROWS)


def fuses_prefill(width: int) -> bool:
    """Whether every chip attends to a chunk without holding a score for each query and key."""
    return width in _PREFILL_WIDTHS
