"""Cutaway's engine: messages in, events out. This module is its whole public API (docs/python.md).

Importing it does not import MLX: that happens on the engine's thread, with the first model.
"""

from .engine import Engine
from .errors import EngineError, ModelError, ModelTooLargeError, NetworkError, RequestError, TooLongError
from .events import (
    Benchmark,
    CacheUse,
    Downloading,
    Event,
    Eviction,
    Finished,
    Loaded,
    Loading,
    Logprob,
    Prefill,
    Room,
    Scored,
    Spread,
    Stats,
    Token,
)
from .net import watch_network
from .request import Message, ModelOptions, Request, Sampling
from .scheduler import Job

__all__ = [
    "Benchmark",
    "CacheUse",
    "Downloading",
    "Engine",
    "EngineError",
    "Event",
    "Eviction",
    "Finished",
    "Job",
    "Loaded",
    "Loading",
    "Logprob",
    "Message",
    "ModelError",
    "ModelOptions",
    "ModelTooLargeError",
    "NetworkError",
    "Prefill",
    "Request",
    "RequestError",
    "Room",
    "Sampling",
    "Scored",
    "Spread",
    "Stats",
    "Token",
    "TooLongError",
    "watch_network",
]
