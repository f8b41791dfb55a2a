"""The error for input that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches

PREFIX = "atrophygraph: error: "


class InputError(ValueError):
    """Names the file, the cause and the fix. The command line prints it without a traceback."""


def format_error(error: InputError | OSError) -> str:
    """Return the line that the user sees in place of a traceback."""
    if not isinstance(error, OSError):
        return f"{PREFIX}{error}"
    location = f"{error.filename}: " if error.filename else ""
    return f"{PREFIX}{location}{error.strerror or error}. Fix that, then repeat the command."


def format_suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that names the closest known name, or lists them all when none is close."""
    options = list(known)
    matches = get_close_matches(name.lower(), options, n=1)
    return f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(options)}."


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first few items for a message, and count the rest."""
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_count(number: float, noun: str) -> str:
    """Write a number with its noun, as in `1 edge`, `1,200 edges` and `0.4 edges`."""
    return f"{round(number, 2):,.15g} {noun}{'' if number == 1 else 's'}"
