"""Tiny random-weight models, built from mlx-lm's own classes, and small templates of each habit."""

import json

import mlx.core as mx
import pytest
from mlx.utils import tree_flatten, tree_map
from mlx_lm.utils import _get_classes
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

VOCABULARY = 320

CHATML = (
    "{% for m in messages %}<|open|>{{ m.role }}\n{{ m.content }}<|close|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)


def _with_calls(call):
    listed = "{% if tools %}<|open|>tools\n{{ tools | map(attribute='function.name') | join(' ') }}<|close|>\n{% endif %}"
    calls = "{% for entry in m.tool_calls or [] %}{% set tool_call = entry.function %}" + call + "{% endfor %}"
    return listed + CHATML.replace("{{ m.content }}", "{{ m.content }}" + calls)


TEMPLATES = {
    "chatml": CHATML,
    "none": None,
    "no system": "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + CHATML,
    "ignores system": "{% set messages = messages | rejectattr('role', 'eq', 'system') | list %}" + CHATML,
    "alternates": (
        "{% set rest = messages | rejectattr('role', 'eq', 'system') | list %}"
        "{% if not rest or rest[0].role != 'user' %}{{ raise_exception('No user turn') }}{% endif %}" + CHATML
    ),
    "trims": CHATML.replace("m.content", "m.content | trim"),
    "plain glue": "{% for m in messages %}{{ m.role | upper }}: {{ m.content }}\n{% endfor %}ASSISTANT:",
    # Reasoning is opened by the template, and dropped from earlier replies.
    "opens thinking": CHATML
    + "{% if enable_thinking is false %}<think></think>{% else %}<think>{{ '\\n' }}{% endif %}",
    "always thinks": CHATML + "<think>",
    "harmony": (
        "{% for tool in tools or [] %}<|start|>developer<|message|>{{ tool.function.name }}<|end|>{% endfor %}"
        "{% for m in messages %}{% if m.tool_calls %}{% set call = m.tool_calls[0].function %}"
        "{% if m.content and m.thinking %}{{ raise_exception('Both text and thinking') }}{% endif %}"
        "<|start|>assistant to=functions.{{ call.name }}<|channel|>commentary json<|message|>"
        "{{ call.arguments | tojson }}<|call|>{% else %}"
        "<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
        "<|message|>{{ m.content }}<|end|>{% endif %}{% endfor %}<|start|>assistant"
    ),
    "json calls": _with_calls(
        '<tool_call>{"name": "{{ tool_call.name }}", "arguments": {{ tool_call.arguments | tojson }}}</tool_call>'
    ),
    "xml calls": _with_calls(
        "<tool_call>\n<function={{ tool_call.name }}>\n{% for name, value in tool_call.arguments | items %}"
        "<parameter={{ name }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
    ),
    "gemma calls": _with_calls(
        "<|tool_call>call:{{ tool_call.name }}{{ '{' }}{% for name, value in tool_call.arguments | items %}"
        '{{ name }}:<|"|>{{ value }}<|"|>{% endfor %}}<tool_call|>'
    ),
}
_OFFER = "{% if tools %}<|open|>tools\n{{ tools | tojson }}<|close|>\n{% endif %}"
_AFTER_LAST_QUESTION = (
    "{% set last = namespace(at=0) %}"
    "{% for m in messages %}{% if m.role == 'user' %}{% set last.at = loop.index %}{% endif %}{% endfor %}"
)
HABITS = {
    "system first": "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('Late') }}{% endfor %}"
    + CHATML,
    "drops later system": (
        "{% set messages = messages[:1] + messages[1:] | rejectattr('role', 'eq', 'system') | list %}" + CHATML
    ),
    "system in question": (
        "{% set rules = messages[0].content ~ '\n\n' if messages[0].role == 'system' else '' %}"
        "{% for m in messages if m.role != 'system' %}<|open|>{{ m.role }}\n{{ rules if loop.first }}{{ m.content }}"
        "<|close|>\n{% endfor %}<|open|>assistant{{ '\\n' }}"
    ),
    "thinks when asked": CHATML + "{% if enable_thinking %}<think>{% endif %}",
    "any effort": "Effort: {{ reasoning_effort | default('medium') }}" + CHATML,
    "some efforts": (
        "{% set effort = reasoning_effort | default('xhigh') %}"
        "{% if effort not in ('low', 'medium', 'xhigh') %}{{ raise_exception('Unknown') }}{% endif %}"
        "Effort: {{ effort }}" + CHATML
    ),
    "fills gaps": CHATML,
    "bracket thoughts": CHATML,
    "channel thoughts": CHATML,
    "unmarked calls": (
        "{% for m in messages if m.tool_calls and m.tool_calls[1:] %}{{ raise_exception('One call') }}{% endfor %}"
        + _with_calls('{"name": "{{ tool_call.name }}", "parameters": {{ tool_call.arguments | tojson }}}')
    ),
    "calls with ids": _with_calls(
        "{% if entry.id | length != 9 %}{{ raise_exception('Nine') }}{% endif %}"
        "[TOOL_CALLS]{{ tool_call.name }}[CALL_ID]{{ entry.id }}[ARGS]{{ tool_call.arguments | tojson }}"
    ),
    "own tags": _with_calls(
        "<my:call><function={{ tool_call.name }}>{% for name, value in tool_call.arguments | items %}"
        "<parameter={{ name }}>{{ value }}</parameter>{% endfor %}</function></my:call>"
    ),
    "arguments as text": _with_calls("<calls>{{ tool_call.name + '<sep>' + tool_call.arguments }}</calls>"),
    "described calls": _OFFER + "{% if tools %}Begin a call with <|call list|>.{% endif %}" + CHATML,
    "shown calls": _OFFER + "{% if tools %}Write <tool_call>\n{...}\n</tool_call>.{% endif %}" + CHATML,
    "python calls": _OFFER + "{% if tools %}<|tool_list_start|>{% endif %}" + CHATML,
    "walks schemas": (
        "{% for tool in tools or [] %}{% for name, spec in tool.function.parameters.properties | items %}"
        "{{ name }}: {{ spec.type }} {{ spec.description }}{% if spec.enum %}{{ ' = ' + spec.default }}{% endif %};"
        "{% endfor %}{% endfor %}" + TEMPLATES["json calls"]
    ),
    "text after results": (
        _OFFER
        + "{% for m in messages if m.role != 'tool' %}<|open|>{{ m.role }}\n{% for call in m.tool_calls or [] %}"
        "<|tool_call>call:{{ call.function.name }}{}<tool_call|>"
        "{{ messages | selectattr('tool_call_id', 'eq', call.id) | map(attribute='content') | join }}{% endfor %}"
        "{{ m.content }}{% if m.content %}<|close|>{% endif %}{% endfor %}"
    ),
    # Results are wrapped inside a user's turn, and reasoning is kept only since the last question.
    "agent": (
        _OFFER + _AFTER_LAST_QUESTION + "{% for m in messages %}"
        "{% if m.role == 'tool' %}<|open|>user\n<result>{{ m.content }}</result>{% else %}<|open|>{{ m.role }}\n"
        "{% if m.reasoning_content and loop.index > last.at %}<think>{{ m.reasoning_content }}</think>{% endif %}"
        "{{ m.content }}{% for entry in m.tool_calls or [] %}{% set tool_call = entry.function %}"
        '<tool_call>{"name": "{{ tool_call.name }}", "arguments": {{ tool_call.arguments | tojson }}}</tool_call>'
        "{% endfor %}{% endif %}<|close|>\n{% endfor %}<|open|>assistant{{ '\\n' }}"
    ),
}
_OWN_TOKENS = {
    "bracket thoughts": ["[THINK]", "[/THINK]"],
    "channel thoughts": ["<|channel>", "<channel|>"],
    "calls with ids": ["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"],
    "arguments as text": ["<calls>", "<sep>", "</calls>"],
    "described calls": ["<|call list|>"],
    "python calls": ["<|tool_call_start|>", "<|tool_call_end|>"],
    "shown calls": ["<tool_call>", "</tool_call>"],
    "text after results": ["<|tool_call>", "<tool_call|>"],
    "agent": ["<tool_call>", "</tool_call>", "<result>", "</result>"],
    "json calls": ["<tool_call>", "</tool_call>"],
    "fills gaps": ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"],
    "gemma calls": ["<|tool_call>", "<tool_call|>", '<|"|>'],
}

_BASE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "rms_norm_eps": 1e-5,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 2048,
    "rope_theta": 10000,
    "tie_word_embeddings": False,
}
_QWEN3_5 = _BASE | {
    "num_hidden_layers": 4,
    "full_attention_interval": 2,
    "linear_num_value_heads": 4,
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
_EXPERTS = {"num_experts": 4, "moe_intermediate_size": 64}
_GEMMA4 = _BASE | {
    "num_hidden_layers": 6,
    "global_head_dim": 128,
    "sliding_window": 24,
    "sliding_window_pattern": 2,
    "num_kv_shared_layers": 2,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": VOCABULARY,
}
_GEMMA4_EXPERTS = (
    _GEMMA4
    | _EXPERTS
    | {
        "enable_moe_block": True,
        "top_k_experts": 2,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 0,
    }
)
CATALOGUE = {
    "llama": _BASE | {"model_type": "llama"},
    "qwen3": _BASE | {"model_type": "qwen3"},
    "qwen3_5": {"model_type": "qwen3_5", "text_config": _QWEN3_5},
    "qwen3_5_moe": {
        "model_type": "qwen3_5_moe",
        "text_config": _QWEN3_5 | _EXPERTS | {"num_experts_per_tok": 2, "shared_expert_intermediate_size": 64},
    },
    "gemma4": {"model_type": "gemma4", "vocab_size": VOCABULARY, "text_config": _GEMMA4},
    "gemma4_moe": {"model_type": "gemma4", "vocab_size": VOCABULARY, "text_config": _GEMMA4_EXPERTS},
    "gpt_oss": _BASE
    | {
        "model_type": "gpt_oss",
        "num_hidden_layers": 4,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "sliding_window": 24,
        "rope_scaling": {"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 64},
    },
}
OTHERS = {
    "one layer": CATALOGUE["llama"] | {"num_hidden_layers": 1},
    "llama3 rope": CATALOGUE["llama"]
    | {
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 256,
        }
    },
    "dynamic rope": CATALOGUE["llama"] | {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}},
    "gpt2": {
        "model_type": "gpt2",
        "n_ctx": 512,
        "n_embd": 64,
        "n_head": 2,
        "n_layer": 2,
        "n_positions": 512,
        "layer_norm_epsilon": 1e-5,
        "vocab_size": VOCABULARY,
    },
    "mamba": _BASE
    | {
        "model_type": "mamba",
        "state_size": 16,
        "conv_kernel": 4,
        "use_bias": False,
        "use_conv_bias": True,
        "time_step_rank": 32,
    },
    "deepseek_v3": _BASE
    | {
        "model_type": "deepseek_v3",
        "num_key_value_heads": 4,
        "kv_lora_rank": 32,
        "q_lora_rank": 32,
        "qk_rope_head_dim": 32,
        "qk_nope_head_dim": 32,
        "v_head_dim": 32,
    },
    "gemma3": _BASE
    | {"model_type": "gemma3_text", "sliding_window": 24, "sliding_window_pattern": 2, "query_pre_attn_scalar": 64},
    "falcon_h1": _BASE
    | {
        "model_type": "falcon_h1",
        "mamba_d_ssm": 64,
        "mamba_n_heads": 2,
        "mamba_d_head": 32,
        "mamba_d_state": 32,
    },
}
_EIGHT_EXPERTS = _BASE | {"num_local_experts": 8, "num_experts_per_tok": 2}
_MULTIPLIERS = ("logits_scaling", "attention_multiplier", "embedding_multiplier", "residual_multiplier")
OTHER_MIXTURES = {
    "granite": _EIGHT_EXPERTS
    | dict.fromkeys(_MULTIPLIERS, 1.0)
    | {"model_type": "granitemoe", "attention_bias": False},
    "qwen3_moe": _EIGHT_EXPERTS
    | _EXPERTS
    | {"model_type": "qwen3_moe", "decoder_sparse_step": 1, "mlp_only_layers": [], "norm_topk_prob": True},
    "llama4": {
        "model_type": "llama4",
        "text_config": _EIGHT_EXPERTS
        | {
            "model_type": "llama4_text",
            "num_experts_per_tok": 1,
            "num_hidden_layers": 4,
            "intermediate_size": 64,
            "intermediate_size_mlp": 64,
            "interleave_moe_layer_step": 1,
            "attention_bias": False,
            "attention_chunk_size": 64,
            "rope_scaling": None,
            "use_qk_norm": False,
        },
    },
}


def write_tokenizer(folder, template):
    """One token a byte, so any text has exactly one spelling."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|open|>", "<|close|>", "<|other end|>"])
    if template == "harmony":
        tokenizer.add_special_tokens(
            ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|constrain|>"]
        )
    elif not template.endswith("thoughts"):
        tokenizer.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "</think>")])
    tokenizer.add_special_tokens(_OWN_TOKENS.get(template, []))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|close|>"}
    (folder / "tokenizer_config.json").write_text(
        json.dumps(config | {"chat_template": (TEMPLATES | HABITS)[template]})
    )


def build(folder, architecture="llama", template="chatml", seed=0, bf16=False):
    config = (CATALOGUE | OTHERS | OTHER_MIXTURES)[architecture]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16" if bf16 else "float32"}))
    model_class, args_class = _get_classes(config)
    mx.random.seed(seed)
    model = model_class(args_class.from_dict(json.loads(json.dumps(config))))
    # Larger matrices than the default make attention sharp, so a misplaced key changes the logits.
    gain = 1 if "gemma" in architecture else 2
    weights = tree_map(
        lambda a: (a * gain if a.ndim > 1 else a).astype(mx.bfloat16 if bf16 else mx.float32), model.parameters()
    )
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(weights)))
    write_tokenizer(folder, template)
    return folder


# Keeps a random model to the letters a-z, whose text gives the same ids back.
LETTERS = dict.fromkeys(range(64, 90), 100.0)


def build_head(folder, architecture="qwen3_5"):
    """A prediction head in a folder of its own."""
    from cutaway_engine.models.head import HeadLayers

    text_config = CATALOGUE[architecture]["text_config"]
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen3_5_mtp", "text_config": text_config}))
    mx.random.seed(7)
    weights = tree_map(
        lambda a: a * 2 if a.ndim > 1 else a + mx.random.normal(a.shape) / 4, HeadLayers(text_config).parameters()
    )
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(weights)))
    return folder


def dense_first(names, *more):
    """Parameters for a test of caches. A mixture has the same ones as its dense twin, so it is left to the soak."""
    return [pytest.param(name, *more, marks=[pytest.mark.slow] * name.endswith("_moe")) for name in names]
