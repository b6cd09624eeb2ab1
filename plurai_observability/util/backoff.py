"""HTTP's Retry-After header, which holds either seconds or a date."""

import math
import time


def seconds_to_wait(header: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    try:
        seconds = float(header)
    except ValueError:
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - time.time() if date else 0.0
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0
