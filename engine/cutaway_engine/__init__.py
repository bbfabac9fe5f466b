"""Cutaway's engine: messages in, events out. This module is its whole public API (docs/python.md).

Importing it does not import MLX: that happens on the engine's thread, with the first model.
"""

from .device import Device, detect_device, expects_gpu, installed_memory
from .engine import Engine
from .errors import EngineError, ModelError, ModelTooLargeError, NetworkError, RequestError, TooLongError
from .events import (
    Benchmark,
    CacheUse,
    Candidate,
    Candidates,
    Description,
    Downloading,
    Embedded,
    Event,
    Eviction,
    Finished,
    FinishReason,
    Found,
    Inspected,
    LayerView,
    Loaded,
    Loading,
    Logprob,
    Piece,
    Prefill,
    Prepared,
    Room,
    Scored,
    Spread,
    Stats,
    Token,
    Tokenized,
    Weighed,
)
from .jobs.job import Job
from .jobs.steps import interruptible
from .models.installed import Installed, Library, model_id
from .net import HangUp, connect, connect_async, watch_network
from .request import MIN_WINDOW, Message, ModelOptions, Request, Sampling, ToolCall
from .text.tool_calls import read_call
from .units import format_bytes

__all__ = [
    "MIN_WINDOW",
    "Benchmark",
    "CacheUse",
    "Candidate",
    "Candidates",
    "Description",
    "Device",
    "Downloading",
    "Embedded",
    "Engine",
    "EngineError",
    "Event",
    "Eviction",
    "FinishReason",
    "Finished",
    "Found",
    "HangUp",
    "Inspected",
    "Installed",
    "Job",
    "LayerView",
    "Library",
    "Loaded",
    "Loading",
    "Logprob",
    "Message",
    "ModelError",
    "ModelOptions",
    "ModelTooLargeError",
    "NetworkError",
    "Piece",
    "Prefill",
    "Prepared",
    "Request",
    "RequestError",
    "Room",
    "Sampling",
    "Scored",
    "Spread",
    "Stats",
    "Token",
    "Tokenized",
    "TooLongError",
    "ToolCall",
    "Weighed",
    "connect",
    "connect_async",
    "detect_device",
    "expects_gpu",
    "format_bytes",
    "installed_memory",
    "interruptible",
    "model_id",
    "read_call",
    "watch_network",
]
