"""The model's last hidden states at the latest tokens, which a prediction head reads."""

from collections import deque

import mlx.core as mx

MOST_KEPT = 512  # tokens


class HiddenStates:
    """Owns a state for each of a cache's last few tokens."""

    def __init__(self) -> None:
        self.chunks: deque[mx.array] = deque()  # each [tokens, width]
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, hidden: mx.array) -> None:
        self.chunks.append(hidden[-MOST_KEPT:])
        self._count += len(self.chunks[-1])
        while self._count - len(self.chunks[0]) >= MOST_KEPT:
            self._count -= len(self.chunks.popleft())

    def rewind(self, count: int) -> None:
        while count > 0 and self.chunks:
            chunk = self.chunks.pop()
            self._count -= min(count, len(chunk))
            if count < len(chunk):
                self.chunks.append(chunk[:-count])
            count -= len(chunk)

    def last(self, count: int) -> mx.array:
        chunks: list[mx.array] = []
        for chunk in reversed(self.chunks):
            chunks.append(chunk[-count:])
            if (count := count - len(chunk)) <= 0:
                break
        return mx.concatenate(chunks[::-1])
