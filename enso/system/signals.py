"""The one owner of the signals that ask a run to stop."""

import signal
import threading
from collections.abc import Callable
from types import FrameType

STOPPED_STATUS = 143
# Clusters warn of a time limit with USR1 (Lightning's habit) or USR2 (submitit's).
WARNINGS = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
_SIGNALS = (signal.SIGTERM, signal.SIGINT, *WARNINGS)


class StopRequest:
    """A handler only notes the signal. The run stops where it can save."""

    def __init__(self, on_signal: Callable[[int], None] | None = None) -> None:
        self.received: list[int] = []
        self._on_signal = on_signal

    @property
    def requested(self) -> bool:
        return bool(self.received)

    @property
    def was_warned(self) -> bool:
        return any(number in WARNINGS for number in self.received)

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self.received.append(number)
        if self._on_signal:
            self._on_signal(number)

    def __enter__(self) -> "StopRequest":
        self.earlier_handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in self.earlier_handlers.items():
                signal.signal(number, handler)

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                signal.signal(number, self._note)
