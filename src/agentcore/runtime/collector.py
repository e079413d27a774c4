"""Keeps the garbage collector from going over a crowd of live runs again and again.

With 10,000 runs under way its default pace takes half of the processor, and finds nothing: a run leaves no cycles.
The pace is the whole process's, so it is changed only for a crowd, and put back afterwards.
"""

import gc

CROWD = 500  # runs under way

_OBJECTS_BETWEEN_PASSES = 100_000


class Collector:
    def __init__(self) -> None:
        self._usual = 0

    def slow_down(self) -> None:
        usual = gc.get_threshold()[0]
        if 0 < usual < _OBJECTS_BETWEEN_PASSES:
            self._usual = usual
            gc.set_threshold(_OBJECTS_BETWEEN_PASSES)

    def restore(self) -> None:
        if self._usual and gc.get_threshold()[0] == _OBJECTS_BETWEEN_PASSES:
            gc.set_threshold(self._usual)
        self._usual = 0
