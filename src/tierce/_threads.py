"""Work on several cores, for loops that release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8


def in_threads(
    job: Callable[[Item], Result], items: Iterable[Item], most: int = _MOST_THREADS
) -> Generator[Result, None, None]:
    """The results in the items' order. Only a few items are in hand at once."""
    workers, items = min(os.cpu_count() or 1, _MOST_THREADS, most), iter(items)
    first = list(islice(items, 2))
    if min(workers, len(first)) < 2:
        yield from map(job, chain(first, items))
        return
    from concurrent.futures import Future, ThreadPoolExecutor  # a small job does without

    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(job, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
