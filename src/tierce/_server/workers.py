"""A server's workers, and the threads that hand them jobs. A stopped server's leases lapse."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tierce._server import planners, validations, work
from tierce._server.planners import Planners, call_within
from tierce._server.problems import RefusalError, log_failure, problem_of
from tierce._server.processes import Function, StoppedError, Worker, WorkerProcess
from tierce._server.state import baselines
from tierce._server.state.jobs import LEASE_SECONDS, Job
from tierce._server.uploads.staging import Uploads
from tierce.errors import TierceError, _StorageError

if TYPE_CHECKING:
    from tierce._server.service import Service

LEAST_JOB_SECONDS, STEWARDS_SECONDS = 600, 86_400
_MOST_WAITS = 8  # a job that has had so many times its first wait, and the least, is stopped
_MOST_ATTEMPTS = 3  # or a job that kills its process would do so for ever
_IDLE_SECONDS = 0.1
# Requests come first, then jobs that have a release time to meet, and then all else.
_TIMED_NICENESS, _OTHER_NICENESS = 2, 5


class Workers:
    """Until `isolate` is called, the work is done in this process."""

    def __init__(self, service: "Service") -> None:
        self._service, self._jobs, self._count = service, service.jobs, service.settings.workers
        self._make: Callable[[int | None, int], Worker] = lambda *_: Worker(service)
        self._running: dict[str, Worker] = {}
        self._news, self._stopped = threading.Condition(), threading.Event()
        self.planners = self._new_planners()

    def isolate(self, make_service: Callable[[], "Service"]) -> None:
        self._make = lambda megabytes, niceness: WorkerProcess(make_service, megabytes, niceness)
        self.planners = self._new_planners()

    def start(self) -> None:
        megabytes = self._service.settings.megabytes
        timed = [(self._make(megabytes, _TIMED_NICENESS), True) for _ in range(self._count)]
        for arguments in (*timed, (self._make(None, _OTHER_NICENESS), False)):
            threading.Thread(target=self._work, args=arguments, daemon=True).start()
        threading.Thread(target=self._keep_house, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self.planners.stop()
        for worker in list(self._running.values()):
            worker.close()

    def wake(self) -> None:
        with self._news:
            self._news.notify_all()

    def call_at_length(self, function: Function, arguments: dict[str, Any]) -> Any:
        with closing(self._make(None, _OTHER_NICENESS)) as worker:
            return call_within(worker, function, arguments, STEWARDS_SECONDS)

    def _new_planners(self) -> Planners:
        count = max(self._count, 2)  # so that one user never has them all
        return Planners([self._make(planners.MEGABYTES, _OTHER_NICENESS) for _ in range(count)])

    def _work(self, worker: Worker, is_timed: bool) -> None:
        with closing(worker):
            while not self._stopped.is_set():
                job = None
                # The job, if there is one, comes round again.
                with suppress(TierceError, OSError):
                    if job := self._jobs.claim(is_timed):
                        self._running[job.id] = worker
                        self._hand_over(worker, job)
                if job:
                    self._running.pop(job.id, None)
                else:
                    with self._news:
                        self._news.wait(_IDLE_SECONDS)

    def _hand_over(self, worker: Worker, job: Job) -> None:
        seconds = max(LEAST_JOB_SECONDS, _MOST_WAITS * (job.turn + job.delay))
        try:
            worker.call(
                run_job,
                {"id": job.id},
                seconds if job.delay else STEWARDS_SECONDS,
                lambda: self._jobs.get(job.id).status != "cancelled",
            )
        except StoppedError as stop:
            if stop.limit:
                detail = f"The job went past the limit of {stop.limit}. Any charge for it stands."
                error = RefusalError(422, f"{detail} Ask for less, or tell the steward.", "limit")
                self._jobs.finish(job, None, problem_of(error, self._service.path))

    def _keep_house(self) -> None:
        while not self._stopped.wait(LEASE_SECONDS / 4):
            with suppress(_StorageError):
                if running := list(self._running):
                    self._jobs.keep_leases(running)
                baselines.sweep(self._service.database)
            Uploads(self._service.path).sweep()


def run_job(service: "Service", id: str) -> None:
    """In the worker, which stores the outcome itself: a result can be large."""
    if not (job := service.jobs.get(id)).key:
        return
    try:
        if job.attempts > _MOST_ATTEMPTS:
            raise TierceError("The job was cut short too often. Any charge for it stands.")
        real = work.run(service.path, replace(job, request=validations.plain(job.request)))
        result = validations.finished(service, job, real)
    except _StorageError as error:
        problem = problem_of(error, service.path)
        problem["detail"] += f" Job {job.id} goes on by itself once that is mended."
        service.jobs.put_off(job, problem)
    except Exception as error:
        if not isinstance(error, TierceError):
            log_failure(error)
        service.jobs.finish(job, None, problem_of(error, service.path))
    else:
        service.jobs.finish(job, result, None)
