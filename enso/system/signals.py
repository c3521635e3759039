"""The one owner of the signals that ask a run to stop."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from enso.errors import Interrupted

STOPPED_STATUS = 143
# Clusters warn of a time limit with USR1 (Lightning's habit) or USR2 (submitit's).
WARNINGS = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
STOPPING = (signal.SIGTERM, signal.SIGINT, *WARNINGS)


class StopRequest:
    """A handler only notes the signal. The run stops where it can save."""

    def __init__(self, on_signal: Callable[[int], object] | None = None) -> None:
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
        self.earlier_handlers = {number: signal.getsignal(number) for number in STOPPING}
        for handler in self.earlier_handlers.values():
            if isinstance(outer := getattr(handler, "__self__", None), StopRequest):
                self.received = outer.received  # a warning that came during start-up still counts
        return self

    def __exit__(self, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in self.earlier_handlers.items():
                signal.signal(number, handler)

    @contextmanager
    def nothing_to_lose(self) -> Iterator[None]:
        """Before there is work to save, a warning stops the run at once."""

        def stop_now(*_: object) -> None:
            self._on_signal = None
            raise Interrupted("Stopped before any work was done. Run the same command again.")

        self._on_signal = stop_now
        try:
            if self.requested:
                stop_now()
            yield
        finally:
            self._on_signal = None

    def listen(self, numbers: Iterable[int] = STOPPING) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                signal.signal(number, self._note)
