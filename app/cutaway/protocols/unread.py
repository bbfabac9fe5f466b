"""Refusing, by name, what a request holds that would change its answer and that its format does not read."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from cutaway_engine import RequestError

_NOTHING: tuple[object, ...] = (None, "", [], {})
_OFF = (0,)  # which false equals
_THINKING = ("thinking", "think", "enable_thinking", "chat_template_kwargs", "reasoning", "reasoning_effort")
# Some clients send every server's spelling of a field. That is harmless if the format's own says the same.
_SPELLINGS = (
    ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "num_predict", "n_predict"),
    ("stop", "stop_sequences"),
    ("repetition_penalty", "repeat_penalty"),
    ("messages", "input", "prompt"),
    ("system", "instructions"),
    _THINKING,
)
# What the protocols, llama.cpp and vLLM can ask for, each with any values at which it does nothing.
_FIELDS: dict[str, tuple[object, ...]] = {
    **{name: () for names in _SPELLINGS for name in names},
    **dict.fromkeys(("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "reasoning_budget"), ()),
    **dict.fromkeys(("num_predict", "n_predict"), (-1,)),
    **dict.fromkeys(("suffix", "images", "documents"), ()),
    **dict.fromkeys(
        ("tools", "tool_choice", "functions", "function_call", "web_search_options", "mcp_servers"), ()
    ),
    **dict.fromkeys(("response_format", "format", "grammar", "json_schema", "structured_outputs", "audio"), ()),
    **dict.fromkeys(("guided_json", "guided_regex", "guided_choice", "guided_grammar", "options", "lora"), ()),
    **dict.fromkeys(("chat_template", "template", "context", "samplers", "container"), ()),
    **dict.fromkeys(("conversation", "previous_response_id", "context_management", "compaction", "thread"), ()),
    **dict.fromkeys(
        ("stop_token_ids", "allowed_token_ids", "bad_words", "truncate_prompt_tokens", "moderation"), ()
    ),
    **dict.fromkeys(("n", "best_of", "num_beams", "length_penalty", "typical_p", "tfs_z", "tfs"), (1,)),
    **dict.fromkeys(("repetition_penalty", "repeat_penalty"), (1,)),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "mirostat", "mirostat_mode", "top_a"), _OFF),
    **dict.fromkeys(("dry_multiplier", "xtc_probability", "dynatemp_range", "min_tokens", "ignore_eos"), _OFF),
    **dict.fromkeys(("background", "echo", "raw", "logprobs", "top_logprobs", "use_beam_search"), _OFF),
    "top_n_sigma": (0, -1),
    "modalities": (["text"],),
    "parallel_tool_calls": (True,),
    "add_generation_prompt": (True,),
}
# These cannot change an answer, though they are spelt much like some that can.
_HARMLESS = {"store", "mirostat_eta", "mirostat_tau", "stream_options", "stop_reason", "context_length"}
_WAYS_OUT = {
    "functions": "It is the old form of tools. Send tools instead.",
    "conversation": "Send previous_response_id, or the whole conversation.",
}


def not_offered(name: str, way_out: str = "Leave it out.") -> RequestError:
    return RequestError(f"{name[:80]} is not offered here, and would change the answer. {way_out}")


def refuse_unread(body: Mapping[str, Any], read: Collection[str]) -> None:
    """A misspelt name counts as the one that it is nearest to. Any other is taken for a client's own bookkeeping."""
    for name, value in body.items():
        is_empty = (
            value is None if name == "web_search_options" else value in _NOTHING
        )  # there, {} asks for a search
        if name in read or name in _HARMLESS or is_empty:
            continue
        meant = (
            name
            if name in _FIELDS
            else next(iter(difflib.get_close_matches(name[:40].lower(), _FIELDS, 1, 0.88)), "")
        )
        if not meant or value in _FIELDS[meant]:
            continue
        own = [other for other in next((names for names in _SPELLINGS if meant in names), [meant]) if other in read]
        given = [body[other] for other in own if body.get(other) is not None]
        if not (value in given or (given and name in _THINKING)):  # whose values each have another shape
            raise not_offered(name, f"Did you mean {own[0]}?" if own else _WAYS_OUT.get(name, "Leave it out."))
