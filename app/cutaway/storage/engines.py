"""An engine whose caches are kept where, and as, the rest of the data is."""

from cutaway_engine import Engine

from . import paths
from .lock import vault


def engine_with_caches() -> Engine:
    return Engine(paths.models_dir(), cache_dir=paths.cache_dir(), cache_cipher=vault.key_for_writing())
