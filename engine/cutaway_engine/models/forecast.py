"""Memory forecasts. MLX is lazy, so a model gives its arrays' shapes without reading or computing one."""

from dataclasses import dataclass

from ..errors import ModelTooLargeError
from ..events import CacheSize
from ..request import MIN_WINDOW
from ..units import format_bytes

_SMALLEST_USEFUL_WINDOW = 512
_CACHE_SHARE = 0.6  # of the weights. Each token reads both


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """The bytes that a model needs: its weights, its cache, and room to work."""

    weights: int
    cache: CacheSize
    left_on_disk: int = 0  # of a mixture's experts, which `weights` leaves out

    @property
    def scratch(self) -> int:
        """Prefill's working memory. Mid-size models are reported to take 1.7 to 2.7 GB."""
        return min(max((self.weights + self.left_on_disk) // 2, 300_000_000), 2_700_000_000)

    def total(self, window: int) -> int:
        return self.weights + self.cache.at(window) + self.scratch

    def fits(self, memory: int, window: int | None) -> bool:
        """At `window`, or at any useful window if that is None."""
        return self.total(window or _SMALLEST_USEFUL_WINDOW) <= memory

    def largest_window(self, memory: int, ceiling: int) -> int:
        """The largest window, up to `ceiling`, that fits in `memory`; 0 if none does."""
        spare = memory - self.total(0)
        if spare >= self.cache.per_token * ceiling:
            return ceiling
        return spare // self.cache.per_token // MIN_WINDOW * MIN_WINDOW if spare > 0 else 0

    def moderate_window(self, memory: int, ceiling: int) -> int:
        """A default that leaves the system room, and that does not make a full window much slower than an empty one."""
        half_of_spare = self.largest_window((memory + self.total(0)) // 2, ceiling)
        quick = int(self.weights * _CACHE_SHARE) // max(self.cache.per_token, 1)
        window = max(min(half_of_spare, max(quick, 4096)) // 1024 * 1024, 2048)
        return self.largest_window(memory, min(window, ceiling))

    def require(self, model: str, memory: int, window: int | None) -> None:
        """Refuse a model that does not fit."""
        if self.fits(memory, window):
            return
        window = window or _SMALLEST_USEFUL_WINDOW
        fitting = self.largest_window(memory, window)
        way_out = (
            f"A window of {fitting:,} tokens would fit."
            if fitting
            else f"A model with up to {format_bytes(max(memory * 0.6, memory - 3.5e9))} of weights would fit."
        )
        even = f", with {format_bytes(self.left_on_disk)} of its experts left on disk," if self.left_on_disk else ""
        raise ModelTooLargeError(
            f"{model}{even} needs {format_bytes(self.total(window))} of memory ({format_bytes(self.weights)} of "
            f"weights, {format_bytes(self.cache.at(window))} of cache, and working room), and this machine "
            f"can give {format_bytes(memory)}. {way_out}"
        )
