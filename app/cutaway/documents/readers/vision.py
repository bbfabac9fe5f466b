"""Recognising text on a Mac, with Apple's Vision."""

import io
import re
from typing import TYPE_CHECKING

from ...text.languages import AUTOMATIC, LANGUAGES
from .recognised import Recognised, RecognisedLine, RecognisedWord, RecogniserError

if TYPE_CHECKING:
    from PIL.Image import Image


def _line(text: str, confidence: float) -> RecognisedLine:
    """Vision gives a line 0.3, 0.5 or 1, and often the least to Chinese and Japanese that it read rightly."""
    is_likely = confidence > 0.4 or re.search("[\u3040-\ud7af]", text)
    return RecognisedLine([RecognisedWord(text, 100 if is_likely else 0)])


def recognise(image: "Image", language: str) -> Recognised:
    import Vision

    request = Vision.VNRecognizeTextRequest.alloc().init()
    request.setRecognitionLevel_(Vision.VNRequestTextRecognitionLevelAccurate)
    if language == AUTOMATIC:
        request.setAutomaticallyDetectsLanguage_(True)
    else:
        supported, _ = request.supportedRecognitionLanguagesAndReturnError_(None)
        if not (tags := [tag for tag in supported if tag.startswith(language)]):
            raise RecogniserError(
                f"this macOS does not recognise {LANGUAGES[language].name}: choose another language"
            )
        request.setRecognitionLanguages_(tags)
    image.save(data := io.BytesIO(), "PNG", compress_level=1)
    handler = Vision.VNImageRequestHandler.alloc().initWithData_options_(data.getvalue(), None)
    is_done, error = handler.performRequests_error_([request], None)
    if not is_done:
        raise RecogniserError(f"Vision failed: {error.localizedDescription()}")
    best = [candidate for found in request.results() or () for candidate in found.topCandidates_(1)]
    return Recognised([_line(str(candidate.string()), candidate.confidence()) for candidate in best])
