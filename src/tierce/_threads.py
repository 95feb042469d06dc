"""Work on several cores, for loops that release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8


def in_threads(
    job: Callable[[Item], Result], items: Iterable[Item], most: int = _MOST_THREADS
) -> Iterator[Result]:
    """The results in the items' order. Only a few items are in hand at once."""
    workers = max(min(os.cpu_count() or 1, _MOST_THREADS, most), 1)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
