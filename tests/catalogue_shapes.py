"""The sizes of the catalogue's Mac models, as configs. With no weights they give a forecast."""

_PACKED = {"quantization": {"group_size": 64, "bits": 4}}
_COMMON = {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "max_position_embeddings": 131072}


def _text(layers, width, heads, kv_heads, **more):
    sizes = {"num_hidden_layers": layers, "hidden_size": width}
    return _COMMON | sizes | {"num_attention_heads": heads, "num_key_value_heads": kv_heads} | more


def _qwen3_5(*sizes, linear_heads=32, kind="qwen3_5", **more):
    linear = {"linear_num_value_heads": linear_heads, "linear_num_key_heads": 16}
    linear |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "full_attention_interval": 4}
    return {"model_type": kind, "text_config": _text(*sizes, head_dim=256, vocab_size=248320, **linear, **more)}


def _gemma4(*sizes, **more):
    text = _text(*sizes, head_dim=256, global_head_dim=512, vocab_size=262144, sliding_window_pattern=6, **more)
    return {"model_type": "gemma4", "text_config": text | {"use_double_wide_mlp": False}}


def _gpt_oss(layers, experts):
    sizes = {"head_dim": 64, "intermediate_size": 2880, "vocab_size": 201088, "sliding_window": 128}
    return _text(
        layers, 2880, 64, 8, model_type="gpt_oss", num_local_experts=experts, num_experts_per_tok=4, **sizes
    )


_QWEN3 = {"model_type": "qwen3", "head_dim": 128, "vocab_size": 151936, "tie_word_embeddings": True}
_QWEN_EXPERTS = {"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512}
_GEMMA_EXPERTS = {"enable_moe_block": True, "num_experts": 128, "top_k_experts": 8, "moe_intermediate_size": 704}
_GEMMA_EXPERTS |= {"attention_k_eq_v": True, "num_global_key_value_heads": 2, "hidden_size_per_layer_input": 0}
_SHAPES = {
    "Qwen3 4B": _text(36, 2560, 32, 8, intermediate_size=9728, **_QWEN3),
    "Qwen3.5 4B": _qwen3_5(32, 2560, 16, 4, intermediate_size=9216, tie_word_embeddings=True),
    "Qwen3.5 9B": _qwen3_5(32, 4096, 16, 4, intermediate_size=12288),
    "Qwen3.8 27B": _qwen3_5(64, 5120, 24, 4, intermediate_size=17408, linear_heads=48),
    "Qwen3.6 35B A3B": _qwen3_5(
        40, 2048, 16, 2, kind="qwen3_5_moe", shared_expert_intermediate_size=512, **_QWEN_EXPERTS
    ),
    "Gemma 4 E4B": _gemma4(42, 2560, 8, 2, intermediate_size=10240, sliding_window=512, num_kv_shared_layers=18),
    "Gemma 4 26B A4B": _gemma4(
        30, 2816, 16, 8, intermediate_size=2112, sliding_window=1024, num_kv_shared_layers=0, **_GEMMA_EXPERTS
    ),
    "gpt-oss 20B": _gpt_oss(24, 32),
    "gpt-oss 120B": _gpt_oss(36, 128),
}
CONFIGS = {name: shape | _PACKED for name, shape in _SHAPES.items()}


def narrowed(name):
    """The model with its real heads and experts, but two thin layers: one of each kind that it has."""
    config = _SHAPES[name]
    text = config.get("text_config", config)
    thin = {key: 64 for key in text if key.endswith("intermediate_size")} | {"hidden_size": 64, "vocab_size": 320}
    thin |= {"num_hidden_layers": 2, "full_attention_interval": 2, "sliding_window_pattern": 2}
    thin |= {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0}
    thin |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32}
    return config | {"text_config": text | thin, "vocab_size": 320} if "text_config" in config else text | thin
