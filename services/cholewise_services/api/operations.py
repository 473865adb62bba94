"""Health, status and metrics."""

import time
from typing import Literal

from fastapi import HTTPException, Request, Response
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.ingest.backlog import probe_backlog
from cholewise_services.usecases.feed import status
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import encounters, inbox

router = JsonRouter(tags=["operations"])
OUTAGE_COOLDOWN_SECONDS = 2  # not ready for this long: a full disk may accept a probe's write but no message
BACKLOG_TIMEOUT_SECONDS = 2


class Health(Struct):
    status: Literal["ok", "degraded"]
    detail: str | None = None


@router.define_route("GET /healthz", operation_id="alive")
async def check_liveness() -> Health:
    """Report that the process is running. No token is required."""
    return Health("ok")


@router.define_route("GET /readyz", operation_id="ready")
def check_readiness(request: Request) -> Health:
    """Return 503 unless messages can be stored. Late advice is only `degraded`: rejecting senders would not help."""
    service: Service = request.app.state.service
    metrics = request.app.state.metrics
    if service.stopping.is_set():
        raise HTTPException(503, "The service is shutting down.")
    if metrics.last_outage > max(service.intake.last_stored, time.monotonic() - OUTAGE_COOLDOWN_SECONDS):
        raise HTTPException(503, "The database has just been unavailable or full.")
    metrics.require_writable()
    if (backlog_state := probe_backlog(service.database, BACKLOG_TIMEOUT_SECONDS)) == "stalled":
        raise HTTPException(503, "The backlog of unfiled messages is full, so senders get no ACK. Check the workers.")
    if backlog_state == "draining":
        return Health("degraded", "ACKs are delayed, because the backlog of unfiled messages is full. Add workers.")
    with service.database.read() as snapshot:
        oldest = encounters.list_pending(snapshot, 1) + inbox.list_queue(snapshot, 1)
    if not metrics.relay_up():
        return Health("degraded", "Work cannot be handed to the workers. Check the broker.")
    is_late = any(compute_elapsed_seconds(row[3], service.database.clock()) > status.LATE_SECONDS for row in oldest)
    return Health("degraded", "Advice is late. Check the workers and the broker.") if is_late else Health("ok")


@router.define_route("GET /v1/status", status.get_status)
def read_status(caller: Authenticated) -> status.Status:
    """Return the backlog, the traffic by sender and the active configuration."""
    return caller.run_use_case(status.get_status)


@router.define_route("GET /metrics", status.authorize_metrics, media_type="text/plain", operation_id="metrics")
def read_metrics(request: Request) -> Response:
    """Return metrics in the Prometheus text format."""
    return Response(request.app.state.metrics.render_metrics(), media_type=CONTENT_TYPE_LATEST)
