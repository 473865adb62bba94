"""Assembly of the FastAPI application."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from cholewise_services.api import analysis, audit, cds_hooks, clinical, evaluation, feed, fhir, models, operations
from cholewise_services.api.problems import install_error_handlers
from cholewise_services.api.routing import SCHEMAS
from cholewise_services.auth.trust_file import load_trust
from cholewise_services.console import (
    analyst,
    auditor,
    authentication,
    clinician,
    model_versions,
    practice,
    single_sign_on,
    site_file,
)
from cholewise_services.server.checkpointing import CheckpointCollector
from cholewise_services.server.metrics import Metrics
from cholewise_services.server.middleware import ReadBarrierMiddleware, RequestMiddleware
from cholewise_services.server.write_probe import WriteProbe
from cholewise_services.usecases.service import Service

DESCRIPTION = "Decision support for suspected gallbladder disease. It has not been clinically validated."


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"].setdefault("schemas", {}).update(SCHEMAS)
        return document


def create_app(service: Service, metrics: Metrics, trust_file: Path | None = None) -> FastAPI:
    app = Application(
        title="Cholewise",
        version=version("cholewise"),
        description=DESCRIPTION,
        docs_url=None,  # Swagger UI and ReDoc would load scripts from a CDN into the console's origin
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.metrics, app.state.trust = service, metrics, load_trust(trust_file)
    metrics.require_writable = WriteProbe(service.writer).require_writable
    metrics.registry.register(CheckpointCollector(service.checkpoints))
    for module in (clinical, analysis, fhir, cds_hooks, feed, audit, evaluation, models, operations):
        app.include_router(module.router)
    # `authentication` is last, because it has the console's fallback route.
    for module in (clinician, practice, analyst, site_file, auditor, model_versions, single_sign_on, authentication):
        app.include_router(module.router, include_in_schema=False)
    install_error_handlers(app)
    app.add_middleware(ReadBarrierMiddleware, service=service)
    app.add_middleware(cds_hooks.HookCorsMiddleware, origins=app.state.trust.cds_origins)
    app.add_middleware(RequestMiddleware, metrics=metrics)
    return app
