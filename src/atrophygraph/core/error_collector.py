"""Collect several input errors, so that the user sees all of them at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from atrophygraph.core.errors import InputError

MAX_MESSAGES = 20
MAX_QUOTED_LENGTH = 60


class ErrorCollector:
    """Collects messages, and raises them as one InputError at the end of its `with` block."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None and not (self.messages and isinstance(error, InputError)):
            return
        lines = "\n".join([*self.messages, str(error or "")]).splitlines()
        lines = [line for line in dict.fromkeys(lines) if line]
        if len(lines) > MAX_MESSAGES:
            lines[MAX_MESSAGES:] = [f"... and {len(lines) - MAX_MESSAGES} more."]
        if lines:
            raise InputError("\n".join(lines)) from None

    def add(self, message: str) -> None:
        """Record an error message."""
        self.messages.append(message)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record the block's InputError, if any, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.add(str(error))


def quote_text(text: str) -> str:
    """Quote a cell or header for a message, truncated to MAX_QUOTED_LENGTH."""
    return repr(text if len(text) <= MAX_QUOTED_LENGTH else text[: MAX_QUOTED_LENGTH - 3] + "...")
