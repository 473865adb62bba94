"""Whether a sender has gone silent, judged by its own usual rate."""

from msgspec import structs

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_store.repositories.feed_diagnostics import SenderTraffic
from cholewise_store.repositories.traffic import MIN_SILENCE_SECONDS, SILENCE_FACTOR

MIN_MESSAGE_COUNT = 10  # fewer say little about a rate
UNKNOWN_RATE_SILENCE_SECONDS = 2 * 3600


class Sender(SenderTraffic, frozen=True):
    quiet_seconds: float
    silence_threshold_seconds: float
    silent: bool

    def format_silence(self) -> str:
        return _format_duration(self.quiet_seconds)

    def format_threshold(self) -> str:
        return _format_duration(self.silence_threshold_seconds)


def assess_sender(traffic: SenderTraffic, now: str) -> Sender:
    has_rate = traffic.messages >= MIN_MESSAGE_COUNT and traffic.usual_gap_seconds > 0
    minimum = MIN_SILENCE_SECONDS if has_rate else UNKNOWN_RATE_SILENCE_SECONDS
    threshold = max(minimum, SILENCE_FACTOR * traffic.usual_gap_seconds)
    quiet_seconds = max(0, compute_elapsed_seconds(traffic.last_at, now))
    fields = structs.asdict(traffic)
    return Sender(
        **fields, quiet_seconds=quiet_seconds, silence_threshold_seconds=threshold, silent=quiet_seconds > threshold
    )


def _format_duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds) // 60, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
