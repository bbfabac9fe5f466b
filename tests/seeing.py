"""Tiny random models that see, under their publishers' names for each weight, and pictures to show them."""

import io
import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from cutaway_engine import detect_device, read_picture

detect_device()  # before MLX is imported, for scripts that start here

import tiny  # noqa: E402

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Each model's weights' shapes, and what transformers makes of QUESTION. scripts/picture_reference.py writes it.
REFERENCE = Path(__file__).parent / "engine/vision/reference.json"
QUESTION = "what is it"

_TEMPLATE = (
    "{% for m in messages %}<|open|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ part.text or 'PICTURE' }}{% endfor %}{% endif %}<|close|>\n{% endfor %}"
    "<|open|>assistant{{ '\\n' }}"
)
_TOKENS = ["<image>", "<begin>", "<end>", "<fake_token_around_image>", "<global-img>"]
_TOKENS += [f"<row_{row}_col_{column}>" for row in range(1, 4) for column in range(1, 4)]
IMAGE, _BEGIN, _END = 261, 262, 263
_TOWER = {"hidden_size": 32, "intermediate_size": 48, "patch_size": 4}
_GEMMA_TOWER = _TOWER | {
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "position_embedding_size": 64,
}


def _gemma(name, text, tower):
    layers = {"layer_types": ["sliding_attention", "full_attention"] * 3, "final_logit_softcapping": 30.0}
    text_config = tiny.CATALOGUE[name]["text_config"] | layers | text | {"tie_word_embeddings": True}
    ids = {"boi_token_id": _BEGIN, "eoi_token_id": _END, "tie_word_embeddings": True}
    return tiny.CATALOGUE[name] | ids | {"text_config": text_config, "vision_config": _GEMMA_TOWER | tower}


_ROPE = {"rope_type": "default", "rope_theta": 100, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]}
CONFIGS = {
    "idefics3": {
        "model_type": "idefics3",
        "scale_factor": 2,
        "text_config": tiny.CATALOGUE["llama"] | {"pad_token_id": 0},
        "vision_config": _TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 16},
    },
    "qwen3_5": {
        "model_type": "qwen3_5",
        "vision_start_token_id": _BEGIN,
        "text_config": tiny.CATALOGUE["qwen3_5"]["text_config"] | {"rope_parameters": _ROPE},
        "vision_config": _TOWER
        | {
            "depth": 2,
            "num_heads": 2,
            "num_position_embeddings": 25,
            "out_hidden_size": 64,
            "spatial_merge_size": 2,
        },
    },
    "gemma4": _gemma("gemma4", {"use_double_wide_mlp": False}, {"use_clipped_linears": True}),
    "gemma4 both ways": _gemma(
        "gemma4_moe", {"use_bidirectional_attention": "vision", "use_double_wide_mlp": False}, {"standardize": True}
    ),
}
PROCESSORS = {
    "idefics3": {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}},
    "qwen3_5": {
        "size": {"shortest_edge": 256, "longest_edge": 4000},
        "patch_size": 4,
        "image_mean": 0.5,
        "image_std": 0.5,
    },
    "gemma4": {"max_soft_tokens": 70, "patch_size": 4},
}


def _weight(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith(("_min", "_max")):
        return np.array(1.5 if name.endswith("_max") else -1.5)
    if len(shape) > 1:
        return values / np.prod(shape[1:]) ** 0.5 if "embed" not in name or "proj" in name else values / 8
    return values / 10 + ((not name.endswith("bias") and "vision_tower.encoder" in name) or "norm" in name) * 0.5


def build(folder, name, shapes=None):
    config = CONFIGS[name] | {"image_token_id": IMAGE, "dtype": "float32"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSORS[config["model_type"]]))
    shapes = json.loads(REFERENCE.read_text())[name]["shapes"] if shapes is None else shapes
    weights = {key: np.asarray(_weight(key, shape), np.float32) for key, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tiny.write_tokenizer(folder, "chatml")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    placeholder = "<begin><image><end>" if name == "qwen3_5" else "<image>"
    (folder / "chat_template.jinja").write_text(_TEMPLATE.replace("PICTURE", placeholder))
    return folder


def saved(image, kind="PNG", **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def noise(seed=0, size=(90, 50)):
    return read_picture(
        saved(Image.fromarray(np.random.RandomState(seed).randint(0, 256, (*size[::-1], 3), np.uint8)))
    )


def two_pictures():
    return noise(1), noise(2, (13, 29))


def sign(text, colour="white", ink="black", size=(900, 300), points=150):
    image = Image.new("RGB", size, colour)
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), text, ink, ImageFont.load_default(points), "mm")
    return image
