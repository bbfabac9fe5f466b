"""Refusals, in the shape of the protocol that was asked."""

from starlette.responses import JSONResponse

from cutaway_engine import EngineError, ModelError, NetworkError, RequestError, TooLongError

from ..errors import AppError, explain
from ..protocols import messages, ollama, responses
from ..protocols.wire import Failure

# The official clients would send a request again after a 409.
_ADVICE = {409: {"X-Should-Retry": "false"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
TOO_DEEP = "The request's JSON is nested too deeply. Keep it within 100 levels."


class ApiError(Exception):
    """A refusal, with its HTTP status."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.failure = Failure(status, message.encode(errors="replace").decode(), code)

    def response(self, path: str) -> JSONResponse:
        failure = self.failure
        body = failure.for_openai()
        if path.startswith(("/v1/messages", "/api/")):
            body = (ollama if path.startswith("/api/") else messages).error_body(failure)
        return JSONResponse(body, failure.status, _ADVICE.get(failure.status))


def explained(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, responses.ForgottenError):
        status, code = (400, "previous_response_not_found") if error.is_previous else (404, "not_found")
        return ApiError(status, str(error), code)
    if isinstance(error, RecursionError):  # JSON inside a string, such as a call's arguments
        return ApiError(400, TOO_DEEP)
    if isinstance(error, InterruptedError):
        return ApiError(503, "The server is closing. Try again.")
    if isinstance(error, RequestError | AppError):
        return ApiError(400, str(error), "context_length_exceeded" if isinstance(error, TooLongError) else None)
    retry = isinstance(error, ModelError | NetworkError)
    return ApiError(503 if retry else 500, str(error) if isinstance(error, EngineError) else explain(error))
