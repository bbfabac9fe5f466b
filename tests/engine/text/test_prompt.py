"""Cutting a prompt into messages must leave its tokens as the template's own."""

from itertools import product

import pytest
from mlx_lm.tokenizer_utils import TokenizerWrapper
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

import tiny
from cutaway_engine import Message, Request
from cutaway_engine.text.prompt import Template
from cutaway_engine.text.vocabulary import Vocabulary
from support import on_engine

INDENTS = ["", " ", "  ", "    ", "\t", "\n", "\n\n", "\n ", " \n", "\r\n\t "]
QWENS_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def conversations():
    for system, indent in product(([], [Message("system", "Be brief.")]), INDENTS):
        yield (*system, Message("user", f"{indent}Hi"))
        yield (
            *system,
            Message("user", f"{indent}Hi"),
            Message("assistant", "Hello."),
            Message("user", f"{indent}Hi"),
        )


def as_entries(messages):
    return [{"role": message.role, "content": message.content} for message in messages]


def test_a_real_model_gets_its_templates_tokens_whatever_a_message_starts_with(smol):
    tokenizer = on_engine(smol, lambda loaded: loaded.model.vocabulary.tokenizer)
    for messages in conversations():
        text = tokenizer.apply_chat_template(as_entries(messages), add_generation_prompt=True, tokenize=False)
        pieces = smol.prompt(Request(messages=messages)).result().pieces
        assert [token for piece in pieces for token in piece.ids] == tokenizer.encode(
            text, add_special_tokens=False
        )


@pytest.mark.parametrize("words", ["gpt2", "qwen"])
@pytest.mark.parametrize("name", ["chatml", "trims", "system in question", "plain glue"])
def test_so_does_each_kind_of_template_with_each_way_to_group_whitespace(name, words):
    trained = Tokenizer(models.BPE())
    split = [pre_tokenizers.Split(Regex(QWENS_WORDS), "isolated")] if words == "qwen" else []
    trained.pre_tokenizer = pre_tokenizers.Sequence(
        [*split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not split)]
    )
    trained.decoder = decoders.ByteLevel()
    texts = ["".join(parts) for parts in product(("user", "brief.", "USER:"), INDENTS, INDENTS, ("Hi", ""))]
    trainer = trainers.BpeTrainer(
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
        special_tokens=["<|open|>", "<|close|>"],
    )
    trained.train_from_iterator(texts, trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=trained, chat_template=(tiny.TEMPLATES | tiny.HABITS)[name]
    )

    def apply(entries, **variables):
        return tokenizer.apply_chat_template(
            entries, **{"add_generation_prompt": True, "tokenize": False} | variables
        )

    vocabulary = Vocabulary(TokenizerWrapper(tokenizer), frozenset([1]))
    template = Template(vocabulary, apply)
    for messages in conversations():
        chosen = [index for index, message in enumerate(messages) if message.role != "system"]
        pieces = template.split(Request(messages=messages), messages, chosen).values()
        ours = [token for piece in pieces for token in vocabulary.encode(piece)]
        assert ours == tokenizer.encode(apply(as_entries(messages))), list(pieces)


def test_an_indent_stays_out_of_the_head_which_never_rotates(start, tiny_model):
    engine = start(tiny_model())
    rooms = [engine.measure(Request(messages=(Message("user", f"{indent}Hi"),))).result() for indent in INDENTS]
    assert {room.pinned for room in rooms} == {1}  # the token that opens a turn
