"""The one way to try again: exponential backoff with jitter."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import tenacity

T = TypeVar("T")


def retry(
    work: Callable[[], T],
    on: type[Exception] | tuple[type[Exception], ...],
    *,
    seconds: float = math.inf,
    attempts: float = math.inf,
    first_delay: float = 0.01,
    max_delay: float = 0.5,
    before_retry: Callable[[Any], None] = lambda error: None,
) -> T:
    """Call `work` until it returns. After `seconds` or `attempts`, its last error is raised.

    `before_retry` gets each error that will be retried, and may raise to give up.
    """
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        stop=lambda state: (
            state.attempt_number >= attempts or (state.seconds_since_start or 0) >= seconds
        ),
        wait=tenacity.wait_random_exponential(first_delay, max_delay),
        before_sleep=lambda state: before_retry(state.outcome and state.outcome.exception()),
        reraise=True,
    )(work)
