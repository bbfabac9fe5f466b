"""`cutaway quick`."""

from ..errors import AppError


def quick() -> None:
    """Show the quick question box of the Cutaway that is open."""
    from ..ui.instance import ask_for_quick_question

    if not ask_for_quick_question():
        raise AppError("Cutaway is not open. Open it, and try again.")
