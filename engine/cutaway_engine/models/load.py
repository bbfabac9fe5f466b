"""From a folder to a model that is ready to answer."""

import json
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten
from mlx_lm import utils

from .. import device
from ..cache.pass_shape import PassShape
from ..cache.probe import Layout, inspect_layout, measure_cache
from ..device import metal
from ..errors import ModelError, ModelTooLargeError, RequestError
from ..events import Loading
from ..jobs.steps import Step
from ..request import ModelOptions, Request, Sampling
from ..text.completion import RawTemplate
from ..text.prompt import Template
from ..text.vocabulary import Vocabulary
from ..units import format_bytes
from ..vision.encoder import VisionEncoder, find_encoder
from . import copies, quantize
from .calibration import calibration_tokens
from .experts.locate import StoredProjection, locate
from .experts.share import Mixture
from .experts.slots import ExpertStore
from .forecast import Forecast
from .forward import ForwardPass, active_total, weight_bytes
from .installed import HEAD_TYPE, WEIGHTS, Library, has_tower, read_config, reading, require_whole
from .mlx_lm_compat import loading

_ACTIVATIONS = 64  # at most so many times a token's hidden state are alive within a layer
_LARGEST_DEFAULT_WINDOW = {"cpu": 4096, "metal": 16384, "cuda": 16384}
# What a mixture that runs from disk leaves free, where it can. The sizes are above the catalogue's largest.
_TOKENS_BESIDE_EXPERTS = 16384  # a default window takes half of what is free
_TOWER_BYTES = 1_200_000_000
_DRAFT_BYTES = 600_000_000


@dataclass(frozen=True, kw_only=True)
class ModelOutline:
    """A model as it would sit in memory, with nothing read or computed."""

    module: nn.Module
    config: dict[str, Any]
    expanded: bool  # to f32
    mixture: Mixture
    slots: int  # how many of a layer's experts are held
    forecast: Forecast
    stored: dict[str, StoredProjection] | None = None  # where the others are, once there are files to read

    @property
    def expert_share(self) -> float | None:
        return self.slots / self.mixture.count if self.mixture.count else None


@dataclass(frozen=True, kw_only=True)
class Model:
    """A loaded model, with all that was learnt about it on the way."""

    folder: Path
    forward: ForwardPass
    layout: Layout
    vocabulary: Vocabulary
    template: Template
    forecast: Forecast
    active_bytes: int
    bits: int | None
    expanded: bool
    older_copy: bool
    expert_share: float | None
    window: int
    max_window: int
    logit_count: int
    fingerprint: str  # of all that decides the contents of a cache

    def template_for(self, request: Request) -> Template:
        return RawTemplate(self.vocabulary) if request.raw else self.template


def vet(model: str, config: dict[str, Any]) -> None:
    """Refuse what mlx-lm has no architecture for. A repository's own code is never the answer."""
    if config["model_type"] == HEAD_TYPE:
        raise ModelError(f"{model} is a prediction head, which only drafts. Give it as its model's --draft-model.")
    if "model_file" in config:
        raise ModelError(f"{model} needs its own Python code, which Cutaway never runs. Choose another model.")
    try:
        loading.architecture_of(config)
    except (ValueError, AttributeError, TypeError):
        raise ModelError(
            f"{model} has the architecture “{config['model_type']}”, which mlx-lm does not support. "
            "Choose another model."
        ) from None


def no_weights(folder: Path) -> ModelError:
    return ModelError(f"{folder} holds no model*.safetensors weights. Choose an MLX or safetensors model.")


def is_quantised(config: dict[str, Any]) -> bool:
    return any(part.get(key) for part in _parts(config) for key in ("quantization", "quantization_config"))


def _parts(config: dict[str, Any]) -> list[dict[str, Any]]:
    return [config.get("text_config") or {}, config]


def _number(config: dict[str, Any], *keys: str) -> int:
    """Architectures have several names for one thing."""
    return next((int(part[key]) for part in _parts(config) for key in keys if part.get(key)), 0)


def trained_length(config: dict[str, Any]) -> int:
    return _number(config, "max_position_embeddings", "n_positions", "max_seq_len", "seq_length") or 32768


def experts_per_token(config: dict[str, Any]) -> int:
    return _number(config, "num_experts_per_tok", "top_k_experts")


def bits_of(config: dict[str, Any]) -> int | None:
    return (config.get("quantization") or {}).get("bits")


def open_weights(folder: Path) -> tuple[nn.Module, dict[str, Any]]:
    """The model with no weight read yet."""
    config = read_config(folder)
    repairs = loading.config_repairs(config)
    with reading(folder):
        if any(folder.glob(WEIGHTS)):
            opened: tuple[nn.Module, dict[str, Any]] = utils.load_model(
                folder, lazy=True, model_config=repairs, get_model_classes=loading.architecture_of
            )
            return opened
        # Not downloaded yet: the config alone gives every shape.
        config = utils.load_config(folder) | repairs
        model_class, args_class = loading.architecture_of(config)
        module = model_class(args_class.from_dict(config))
        is_f32 = "float32" in (config.get("torch_dtype"), config.get("dtype"))
        module.set_dtype(mx.float32 if is_f32 else mx.bfloat16)
        if is_quantised(config):
            publishers = {"bits": 4} | config.get("quantization_config", {})
            config["quantization"] = config.get("quantization") or publishers
            quantize.pack_as_published(module, config["quantization"])
        return module.eval(), config


def read_vocabulary(folder: Path) -> Vocabulary:
    read_config(folder)
    with reading(folder):
        tokenizer = loading.load_tokenizer(folder)
        return Vocabulary(tokenizer, loading.end_tokens(folder, tokenizer))


def forecast_of(module: nn.Module, options: ModelOptions) -> Forecast:
    return Forecast(weights=weight_bytes(module), cache=measure_cache(module, options.kv_bits))


def shape_of(module: nn.Module, config: dict[str, Any], forecast: Forecast) -> PassShape:
    per_token = experts_per_token(config)
    active = active_total(module, per_token, weight_bytes)
    width = _number(config, "hidden_size", "n_embd", "d_model")
    heads = _number(config, "num_attention_heads", "n_head")
    head_width = _number(config, "global_head_dim", "head_dim") or width // max(heads, 1)
    is_fused = device.detect_device().kind == "metal" and metal.fuses_prefill(head_width)
    number_bytes = 4 if _precision(module) == "f32" else 2
    return PassShape(
        experts=_number(config, "num_experts", "num_local_experts", "n_routed_experts"),
        experts_per_token=per_token,
        routed_share=active_total(module, 2 * per_token, weight_bytes) / active - 1,
        row_bytes=max(_ACTIVATIONS * width * number_bytes, 1),
        score_bytes=0 if is_fused else 2 * heads * number_bytes,  # before softmax, and after
        scratch_bytes=forecast.scratch,
    )


def windows(forecast: Forecast, config: dict[str, Any], memory: int) -> tuple[int, int]:
    """The largest window that fits, and the default one."""
    largest = forecast.largest_window(memory, trained_length(config))
    return largest, forecast.moderate_window(
        memory, min(largest, _LARGEST_DEFAULT_WINDOW[device.detect_device().kind])
    )


def _packed(options: ModelOptions, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
    module, config = open_weights(folder)
    if options.bits and not is_quantised(config):
        config["quantization"] = quantize.quantize(module, options.bits)
    return module, config


def _whole(options: ModelOptions, folder: Path, *, for_cpu: bool) -> ModelOutline:
    module, config = _packed(options, folder)
    expanded = for_cpu and quantize.fit_to_cpu(module)
    if options.adapter:
        require_whole(options.adapter.glob("adapters.safetensors"), "Train or copy the adapter again.")
        with reading(f"the adapter {options.adapter}"):
            utils.load_adapters(module, str(options.adapter)).eval()
    mixture = Mixture(module, experts_per_token(config))
    forecast = forecast_of(module, options)
    return ModelOutline(
        module=module, config=config, expanded=expanded, mixture=mixture, slots=mixture.count, forecast=forecast
    )


def _from_disk(whole: ModelOutline, options: ModelOptions, memory: int) -> ModelOutline:
    """With the share of experts that was asked for, or else the most that leaves room for a conversation."""
    mixture = whole.mixture
    if options.expert_share is None:
        memory -= _TOWER_BYTES if has_tower(whole.config) else 0
        memory -= _DRAFT_BYTES if options.draft_model and options.speculate else 0
        window = options.window or min(_TOKENS_BESIDE_EXPERTS, trained_length(whole.config))
        slots = mixture.most_slots(whole.forecast, memory, window)
    else:
        slots = mixture.slots_for(options.expert_share)
    return replace(whole, slots=slots, forecast=mixture.forecast(whole.forecast, slots))


def _choose(options: ModelOptions, folder: Path, memory: int) -> tuple[ModelOutline, ModelOutline]:
    """The first form of the model that fits, or else the smallest; and that form with all its experts."""
    forms = []
    for for_cpu in (True, False) if device.prefers_f32() and not options.packed else (False,):
        whole = _whole(options, folder, for_cpu=for_cpu)
        plan = whole if options.expert_share is None else _from_disk(whole, options, memory)
        if plan.forecast.fits(memory, options.window or (2048 if for_cpu else None)):
            return plan, whole
        forms.append(whole)
    for whole in forms:
        plan = _from_disk(whole, options, memory)
        if plan.slots < plan.mixture.count and plan.forecast.fits(memory, options.window):
            break
    return plan, whole


def outline(options: ModelOptions, folder: Path, memory: int) -> ModelOutline:
    """How the model would be held in `memory`. Its forecast says whether it fits."""
    plan, whole = _choose(options, folder, memory)
    will_be_copied = options.bits and not is_quantised(read_config(folder))
    if plan.slots == plan.mixture.count or will_be_copied or not any(folder.glob(WEIGHTS)):
        return plan
    with reading(folder):
        stored = locate(open_weights(folder)[0], folder)
    if stored:
        return replace(plan, stored=stored)
    if options.expert_share is None:
        return whole
    raise ModelError(
        f"{options.model} keeps its experts in a form that must be converted as it loads, so they cannot be read "
        "from disk one by one. Leave out --expert-share, or choose an MLX version of the model."
    )


def _require_room_to_quantise(options: ModelOptions, folder: Path, memory: int, taken: int) -> None:
    """A copy is not made if it could never run."""
    outline(options, folder, memory).forecast.require(options.model, memory, options.window)
    if (needed := copies.working_bytes(open_weights(folder)[0])) <= memory - taken:
        return
    if needed <= memory:
        raise ModelTooLargeError(
            f"{options.model} is downloaded, but there is no room to quantise it beside the model in use. "
            "Unload that one and try again."
        )
    raise ModelTooLargeError(
        f"Quantising {options.model} needs {format_bytes(needed)} of memory, and this machine can give "
        f"{format_bytes(memory)}. Choose a version that is published quantised."
    )


def prepare(
    options: ModelOptions, folder: Path, library: Library, memory: int, *, taken: int = 0, renew: bool = False
) -> Generator[Step, None, Path]:
    """The folder to load from: the model's own, or a quantised copy, which is made if it is missing.

    An older copy serves, unless it is to be renewed. The model in use may have `taken` some of the memory.
    """
    published = read_config(folder)
    vet(options.model, published)
    if not any(folder.glob(WEIGHTS)):
        raise no_weights(folder)
    require_whole(folder.glob(WEIGHTS))
    if not options.bits or is_quantised(published):
        return folder
    kept, older = library.copies(options.model, options.bits, quantize.fingerprint(folder))
    if not copies.is_kept(kept, folder):
        if not renew and library.older.hold(older, kept) and copies.is_kept(older, folder):
            return older
        _require_room_to_quantise(options, folder, memory, taken)
        tokens = calibration_tokens(read_vocabulary(folder).tokenizer, trained_length(published))
        yield from copies.keep(lambda: open_weights(folder), options.bits, tokens, folder, kept)
    library.older.discard(older)
    return kept


def _vision_encoder(folder: Path, vocabulary: Vocabulary) -> VisionEncoder | None:
    config = read_config(folder)
    with reading(folder):
        return find_encoder(folder, sorted(folder.glob(WEIGHTS)), config, vocabulary) if has_tower(config) else None


def load(options: ModelOptions, folder: Path, library: Library, memory: int) -> Generator[Step, None, Model]:
    """Load the model in `folder` into at most `memory` bytes."""
    published = folder  # a quantised copy has no vision tower
    folder = yield from prepare(options, folder, library, memory)
    plan = outline(options, folder, memory)
    module, config, forecast = plan.module, plan.config, plan.forecast
    trained = trained_length(config)
    if options.window and options.window > trained:
        raise ModelError(
            f"{options.model} was trained on {trained:,} tokens, so a window of {options.window:,} would "
            f"garble it. Choose a window of at most {trained:,}: longer chats still go on, by rotation."
        )
    forecast.require(options.model, memory, options.window)
    max_window, window = windows(forecast, config, memory)
    window = options.window or window

    vocabulary = read_vocabulary(folder)
    shape = shape_of(module, config, forecast)
    active_bytes = active_total(module, experts_per_token(config), weight_bytes)
    with reading(folder):
        if experts := ExpertStore(plan.stored) if plan.stored else None:
            experts.install(module, plan.mixture, plan.slots)
        for fraction in quantize.materialise(module):
            yield Loading(stage="loading", fraction=fraction)
    yield Loading(stage="checking", fraction=1.0)
    vision = _vision_encoder(published, vocabulary)
    forward = ForwardPass(module, vision, experts)
    forward.shape = replace(shape, experts_on_disk=experts is not None)
    layout = inspect_layout(forward, options.kv_bits, trained)
    _time_a_pass(forward, layout)
    logit_count = forward(mx.array([0]), [layer.cache for layer in layout.make_layers()], 1).shape[1]
    if experts:
        experts.asked = experts.found = 0  # those passes say nothing of real text
    mx.clear_cache()
    sources = [folder, *([options.adapter] if options.adapter else [])]
    return Model(
        folder=folder,
        forward=forward,
        layout=layout,
        vocabulary=vocabulary,
        template=Template(
            vocabulary, loading.chat_template(vocabulary.tokenizer), vision.family if vision else None
        ),
        forecast=forecast,
        active_bytes=active_bytes,
        bits=bits_of(config),
        older_copy=folder != published and library.older.holds(folder),
        expanded=plan.expanded,
        expert_share=plan.expert_share,
        window=window,
        max_window=max(max_window, window),
        logit_count=logit_count,
        fingerprint=f"{quantize.fingerprint(*sources)}-{_precision(module)}-kv{options.kv_bits or 0}",
    )


def _precision(module: nn.Module) -> str:
    kinds = {
        array.dtype for _, array in tree_flatten(module.parameters()) if mx.issubdtype(array.dtype, mx.floating)
    }
    return "f32" if kinds == {mx.float32} else "packed"


_PUBLISHED_CONTROLS = {
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
}


def recommended_sampling(folder: Path) -> Sampling | None:
    """The sampling values that generation_config.json sets. A bad one is left out."""
    try:
        published = json.loads((folder / "generation_config.json").read_bytes())
    except (OSError, ValueError):
        return None
    # With sampling off, the values are leftovers that transformers itself would not use.
    if not isinstance(published, dict) or published.get("do_sample") is False:
        return None
    values = {}
    for name in published.keys() & _PUBLISHED_CONTROLS:
        with suppress(RequestError):
            Sampling(**{name: published[name]})
            values[name] = published[name]
    return Sampling(**values) if values else None


def _time_a_pass(forward: ForwardPass, layout: Layout) -> None:
    """So that even the first prefill chunk is short enough for Stop."""
    started = time.perf_counter()
    mx.eval(forward(mx.arange(4), [layer.cache for layer in layout.make_layers()], 1))
    forward.seconds_per_token = (time.perf_counter() - started) / 4
