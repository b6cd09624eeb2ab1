"""The one loop that moves trials from a queue to a sink, and decides when to try again."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from plurai_observability.bridge.deadlines import Deadline, backoff, seconds_until
from plurai_observability.bridge.delivery.queue import SHORTEST_DELAY, TrialQueue, Upload
from plurai_observability.bridge.protocol import DatasetSync, Receipt

CALL_SECONDS = 120.0
POLL_SECONDS = 0.5
LONGEST_BACKOFF = 30.0
_LONGEST_BACKOFF_WHILE_AWAITED = 4.0


@dataclass(kw_only=True)
class SendResult:
    """How one call to the sink went."""

    progressed: bool = False
    failed: bool = False
    stopped: bool = False
    """Trying again is pointless until a setting changes."""
    delay: float = 0.0
    """The pause that the platform asked for."""
    problem: str | None = None

    @classmethod
    def of_sync(cls, synced: DatasetSync) -> Self:
        return cls(
            progressed=not synced.problem,
            failed=bool(synced.problem),
            stopped=synced.stopped,
            delay=synced.delay,
            problem=synced.problem,
        )


Send = Callable[[float], SendResult]
"""Makes one call to the sink, within so many seconds."""


class DeliveryWorker:
    """Takes batches from a queue, uploads them, and gives the receipts back to the queue.

    It is in one of these states.

    - Idle: no trial is due. It looks again every `POLL_SECONDS`.
    - Sending: one batch is in memory, and with the sink.
    - Backing off: the last call failed. Each failure in a row doubles the pause.
    - Paused: the platform named a time before which it wants no request.
    - Stopped: a credential was refused, or the sink has a bug. The call returns.

    What must stay true:

    - It keeps no trial between batches. The queue does, so the worker may die at any moment.
    - Every batch that it takes is settled before the next is taken.
    - One thread uses it at a time. Others may only move its `Deadline`, or call `hurry`.
    """

    def __init__(
        self,
        queue: TrialQueue,
        upload: Upload,
        on_receipts: Callable[[Sequence[Receipt]], None] = lambda receipts: None,
    ) -> None:
        self._queue = queue
        self._upload = upload
        self._on_receipts = on_receipts
        self._failures = 0
        self._failed_at = -math.inf
        self._paused_until = -math.inf
        self.problem: str | None = None
        """Why the last call did not deliver everything."""

    def run(self, deadline: Deadline, prepare: Send | None = None) -> bool:
        """Sends trials as they come due. Returns True once it is finishing and none is pending.

        `prepare` must succeed once before the first batch is sent.
        """
        while deadline.left():
            # Read first: once it is set, the queue has every trial that it will get.
            finishing = deadline.finishing
            wait = self._queue.seconds_until_due()
            if wait is None and finishing:
                return True
            if wait is None or wait > 0:
                deadline.sleep(min(POLL_SECONDS, wait or math.inf))
            elif prepare:
                if not self.repeat(prepare, deadline):
                    return False
                prepare = None
            elif not self._call(self._send_batch, deadline):
                return False
        return False

    def repeat(self, send: Send, deadline: Deadline) -> bool:
        """Calls `send` until it succeeds, with the usual pauses. Returns False on giving up."""
        while result := self._call(send, deadline):
            if not result.failed:
                return True
        return False

    def send_due(self, deadline: Deadline) -> list[Receipt]:
        """Tries each trial that is due, never sleeps, and stops at the first failure."""
        receipts: dict[str, Receipt] = {}
        while not self.pause_left() and (batch := self._upload_batch(deadline.left())):
            has_new = any(receipt.trace_id not in receipts for receipt in batch)
            receipts |= {receipt.trace_id: receipt for receipt in batch}
            self._note(result := _result_of(batch), deadline)
            if result.failed or not has_new:
                break
        return list(receipts.values())

    def pause_left(self) -> float:
        """The seconds for which the platform still wants no request."""
        return seconds_until(self._paused_until)

    def hurry(self) -> None:
        """Ends the present backoff, though not a pause that the platform asked for."""
        self._failed_at = -math.inf

    def _call(self, send: Send, deadline: Deadline) -> SendResult | None:
        """Waits for its turn, then calls. Returns None when there is no point in going on."""
        if not self._wait(deadline):
            return None
        retry = deadline.retry
        self._note(result := send(min(CALL_SECONDS, deadline.left())), deadline)
        return None if result.stopped or (result.failed and not retry) else result

    def _wait(self, deadline: Deadline) -> bool:
        """Sleeps through the backoff and the pause. Returns False if the deadline comes first."""
        # A generator of its own, because the application may have seeded the shared one.
        jitter = random.Random().uniform(0.7, 1.0) if self._failures else 0.0
        while deadline.left() and self._paused_until < deadline.at:
            longest = _LONGEST_BACKOFF_WHILE_AWAITED if deadline.finishing else LONGEST_BACKOFF
            pause = jitter * backoff(self._failures, longest) if deadline.retry else 0.0
            if not (left := seconds_until(max(self._paused_until, self._failed_at + pause))):
                return True
            deadline.sleep(left)
        return False

    def _note(self, result: SendResult, deadline: Deadline) -> None:
        self._failures = (0 if result.progressed else self._failures) + result.failed
        if result.failed:
            self._failed_at = time.monotonic()
            self._paused_until = self._failed_at + result.delay
        # A call that the deadline cut short says less than the failure before it.
        if deadline.left() or not self.problem:
            self.problem = result.problem
            if result.failed and result.delay:
                self.problem = f"{self.problem} (asked to wait {math.ceil(result.delay)} seconds)"

    def _send_batch(self, timeout: float) -> SendResult:
        if receipts := self._upload_batch(timeout):
            return _result_of(receipts)
        time.sleep(min(SHORTEST_DELAY, timeout))
        return SendResult(problem="another process is sending these traces")

    def _upload_batch(self, timeout: float) -> Sequence[Receipt]:
        if not (trials := self._queue.take()):
            return []
        receipts = self._upload(trials, timeout)
        self._queue.settle(receipts)
        self._on_receipts(receipts)
        return receipts


def _result_of(receipts: Sequence[Receipt]) -> SendResult:
    result = SendResult()
    for receipt in receipts:
        if receipt.outcome in ("retry", "stopped"):
            result.failed, result.problem = True, receipt.reason
            result.stopped |= receipt.outcome == "stopped"
            result.delay = max(result.delay, receipt.delay)
        else:
            result.progressed = True
            if receipt.outcome == "accepted":
                result.problem = result.problem or receipt.reason or None
    return result
