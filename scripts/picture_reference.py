"""Records what transformers makes of the tests' tiny models that see. It needs torch and torchvision.

Usage: PYTHONPATH=tests .venv/bin/python scripts/picture_reference.py
"""

import json
import tempfile
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForImageTextToText

import seeing


def processed(kind, images):
    """The tower's inputs, and the text that stands for each picture."""
    settings = seeing.PROCESSORS[kind]
    if kind == "qwen3_5":
        inputs = transformers.Qwen2VLImageProcessorPil(**settings)(images, return_tensors="pt")
        return inputs, [
            "<begin>" + "<image>" * (int(grid.prod()) // 4) + "<end>" for grid in inputs["image_grid_thw"]
        ]
    if kind == "gemma4":
        inputs = transformers.Gemma4ImageProcessorPil(**settings)(images, return_tensors="pt")
        return inputs, [
            "<begin>" + "<image>" * int(count) + "<end>" for count in inputs.pop("num_soft_tokens_per_image")
        ]
    processor = transformers.Idefics3Processor(transformers.Idefics3ImageProcessorPil(**settings), tokenizer, 4)
    inputs = processor.image_processor([images], return_tensors="pt", return_row_col_info=True)
    texts = [processor.replace_image_token(inputs, place) for place in range(len(images))]
    return {"pixel_values": inputs["pixel_values"]}, texts


reference = {}
for name, config in seeing.CONFIGS.items():
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        empty = AutoModelForImageTextToText.from_config(
            AutoConfig.from_pretrained(seeing.build(Path(folder), name, {}))
        )
        shapes = {key: list(weight.shape) for key, weight in empty.state_dict().items()}
        if config.get("tie_word_embeddings"):
            del shapes["lm_head.weight"]
        model = AutoModelForImageTextToText.from_pretrained(seeing.build(Path(folder), name, shapes))
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        inputs, texts = processed(config["model_type"], [picture.image() for picture in seeing.two_pictures()])
        prompt = f"<|open|>user\n{''.join(texts)}{seeing.QUESTION}<|close|>\n<|open|>assistant\n"
        ids = tokenizer(prompt, return_tensors="pt")["input_ids"]
        prompt_tokens = ids.shape[1]
        steps = []
        for _ in range(3):
            kinds = {} if name == "idefics3" else {"mm_token_type_ids": (ids == seeing.IMAGE).int()}
            top = model(input_ids=ids, **inputs, **kinds, use_cache=False).logits[0, -1].log_softmax(-1).topk(5)
            steps.append(
                {"ids": top.indices.tolist(), "logprobs": [round(value, 5) for value in top.values.tolist()]}
            )
            ids = torch.cat([ids, top.indices[None, :1]], dim=1)
        reference[name] = {"prompt_tokens": prompt_tokens, "steps": steps, "shapes": shapes}
lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in reference.items())
seeing.REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
