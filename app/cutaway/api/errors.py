"""Refusals, in the shape of the protocol that was asked."""

from starlette.responses import JSONResponse

from cutaway_engine import EngineError, ModelError, NetworkError, RequestError, TooLongError

from ..errors import AppError, explain
from ..protocols import messages
from ..protocols.wire import Failure


class ApiError(Exception):
    """A refusal, with its HTTP status."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.failure = Failure(status, message.encode(errors="replace").decode(), code)

    def response(self, path: str) -> JSONResponse:
        failure = self.failure
        body = messages.error_body(failure) if path.startswith("/v1/messages") else failure.for_openai()
        return JSONResponse(body, failure.status, {"Retry-After": "1"} if failure.status in (429, 503) else None)


def explained(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestError | AppError):
        return ApiError(400, str(error), "context_length_exceeded" if isinstance(error, TooLongError) else None)
    retry = isinstance(error, ModelError | NetworkError)
    return ApiError(503 if retry else 500, str(error) if isinstance(error, EngineError) else explain(error))
