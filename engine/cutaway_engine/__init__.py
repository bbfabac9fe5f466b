"""Cutaway's engine: messages in, events out. This module is its whole public API (docs/python.md).

Importing it does not import MLX: that happens on the engine's thread, with the first model.
"""

from .engine import Engine
from .errors import EngineError, ModelError, ModelTooLargeError, NetworkError, RequestError, TooLongError
from .events import (
    Benchmark,
    CacheUse,
    Candidate,
    Candidates,
    Description,
    Downloading,
    Event,
    Eviction,
    Finished,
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
)
from .models.library import Installed, Library, model_id
from .net import watch_network
from .request import Message, ModelOptions, Request, Sampling
from .scheduler import Job

__all__ = [
    "Benchmark",
    "CacheUse",
    "Candidate",
    "Candidates",
    "Description",
    "Downloading",
    "Engine",
    "EngineError",
    "Event",
    "Eviction",
    "Finished",
    "Found",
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
    "model_id",
    "watch_network",
]
