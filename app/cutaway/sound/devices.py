"""The microphone and the speakers."""

import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from cutaway_engine import SAMPLE_RATE

from ..errors import AppError
from .recording import SoundFile

if TYPE_CHECKING:
    import numpy as np

_PLAYBACK_RATE = 48_000
_QUIETEST_DB = -60  # at which the meter begins
# macOS gives an app that was refused the microphone no error, only zeros.
NO_SIGNAL = "The microphone gave no sound at all. " + (
    "Allow Cutaway under System Settings, Privacy & Security, Microphone, and check that it is not muted."
    if sys.platform == "darwin"
    else "Check that it is not muted, and that it is the system’s input."
)


def _open(kind: str, missing: str, rate: int, milliseconds: int) -> Any:
    """The system's own choice of device. With none, miniaudio would pretend to have one."""
    import miniaudio

    real = [backend for backend in miniaudio.Backend if backend != miniaudio.Backend.NULL]
    try:
        return getattr(miniaudio, kind)(
            miniaudio.SampleFormat.FLOAT32, 1, rate, milliseconds, backends=real, app_name="Cutaway"
        )
    except miniaudio.MiniaudioError:
        raise AppError(missing) from None


def _start(device: Any, stream: Generator[Any, Any, None], refused: str) -> None:
    import miniaudio

    next(stream)
    try:
        device.start(stream)
    except miniaudio.MiniaudioError:
        device.close()
        raise AppError(refused) from None


class Microphone:
    """Listens from when it is made until it is closed. What it hears is only ever in `blocks`."""

    def __init__(self) -> None:
        missing = "No microphone was found. Connect one, and choose it in the system’s sound settings."
        self.blocks: list[np.ndarray] = []
        self.seconds = 0.0
        self.level = 0.0  # of the latest block, from 0 to 1
        self.has_signal = False
        self._device = _open("CaptureDevice", missing, SAMPLE_RATE, 50)
        _start(self._device, self._listen(), NO_SIGNAL)

    def _listen(self) -> Generator[None, Any, None]:
        import numpy as np

        while True:
            block = np.frombuffer((yield), np.float32).copy()
            peak = float(np.abs(block).max(initial=0))
            self.blocks.append(block)
            self.seconds += len(block) / SAMPLE_RATE
            self.level = min(max(1 - 20 * np.log10(max(peak, 1e-9)) / _QUIETEST_DB, 0), 1)
            self.has_signal |= peak > 0

    @property
    def is_on(self) -> bool:
        """False once it has been unplugged."""
        return bool(self._device.running)

    def close(self) -> None:
        self._device.close()


class Playback:
    """Plays a recording from a point, until its end or until it is closed."""

    def __init__(self, recording: SoundFile, start: float) -> None:
        missing = "No speakers were found. Choose some in the system’s sound settings."
        self.position = start
        self.has_ended = False
        self._samples = recording.samples(start, _PLAYBACK_RATE)
        self._device = _open("PlaybackDevice", missing, _PLAYBACK_RATE, 200)
        _start(self._device, self._feed(self._samples), missing)

    def _feed(self, blocks: Iterator["np.ndarray"]) -> Generator[bytes, int, None]:
        held = b""
        wanted = yield b""
        while True:
            size = 4 * wanted
            try:
                while len(held) < size and (block := next(blocks, None)) is not None:
                    held += block.tobytes()
            except (AppError, OSError):  # the file has gone, or is damaged from here on
                held = b""
            self.has_ended = not held
            self.position += len(held[:size]) / 4 / _PLAYBACK_RATE
            piece, held = held[:size], held[size:]
            wanted = yield piece.ljust(size, b"\0")

    def close(self) -> None:
        self._device.close()
        self._samples.close()
