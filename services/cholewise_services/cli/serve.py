"""`cholewise serve`, `worker` and `migrate`."""

import dataclasses
import shlex
import sys
from contextlib import ExitStack, nullcontext
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli import options
from cholewise_services.cli.options import BrokerUrl, CheckpointStorage, SiteFile, Storage, StoredModel, define_setting
from cholewise_services.cli.output import sanitize_text
from cholewise_services.cli.root import RUN, app

if TYPE_CHECKING:
    from cholewise_services.usecases.service import Service

_define_outbound = partial(define_setting, "Outbound HL7")


@app.command("serve", rich_help_panel=RUN)
def run_server(
    storage: CheckpointStorage,
    *,
    broker_url: BrokerUrl = None,
    site: SiteFile = None,
    model: StoredModel = None,
    policy: Annotated[Path | None, define_setting(None, "POLICY", "Utilities, availability and priors.")] = None,
    mode: Annotated[
        Literal["live", "silent"] | None,
        define_setting(
            None,
            "MODE",
            "Silent records advice without showing it.",
            case_sensitive=False,
            show_default="as stored; at first silent, or live on loopback",
        ),
    ] = None,
    http_host: Annotated[str, define_setting("HTTP", "HTTP_HOST", "The address to listen on.")] = "127.0.0.1",
    http_port: Annotated[int, define_setting("HTTP", "HTTP_PORT", "0 takes a free one.", min=0, max=65535)] = 8000,
    mllp_host: Annotated[str, define_setting("MLLP", "MLLP_HOST", "The address to listen on.")] = "127.0.0.1",
    mllp_port: Annotated[int, define_setting("MLLP", "MLLP_PORT", "0 takes a free one.", min=0, max=65535)] = 2575,
    tls: options.TlsFiles,
    mllp_allow: Annotated[str, define_setting("MLLP", "MLLP_ALLOW", "Comma-separated networks that may send.")] = "",
    trusted_proxies: Annotated[
        str, define_setting("HTTP", "TRUSTED_PROXIES", "Networks of proxies that end TLS.")
    ] = "",
    trust: Annotated[Path | None, define_setting("HTTP", "TRUST", "A file of OIDC and CDS Hooks issuers.")] = None,
    outbound_mllp: Annotated[str, _define_outbound("OUTBOUND_MLLP", "HOST:PORT that receives advice as ORU^R01.")] = "",
    outbound_ca: Annotated[Path | None, _define_outbound("OUTBOUND_CA", "Signs the receiver's certificate.")] = None,
    outbound_cert: Annotated[Path | None, _define_outbound("OUTBOUND_CERT", "A PEM client certificate.")] = None,
    outbound_key: Annotated[Path | None, _define_outbound("OUTBOUND_KEY", "Its key.")] = None,
    outbound_cleartext: Annotated[bool, _define_outbound("OUTBOUND_CLEARTEXT", "No TLS beyond loopback.")] = False,
    checkpoint_seconds: Annotated[
        float, options.define_checkpoint("CHECKPOINT_SECONDS", "How often to sign new events.", min=0.1, max=3600)
    ] = 10,
) -> None:
    """Migrate the database, and listen for HL7 and HTTP. With no broker, compute the advice too."""
    from cholewise_services.cli.dispatchers import open_dispatcher
    from cholewise_services.cli.environment import resolve_database_location

    location = resolve_database_location(storage.data_dir, storage.database_url)
    with ExitStack() as stack:
        workers = stack.enter_context(ExitStack())
        dispatcher, prepare_workers = workers.enter_context(open_dispatcher(location, broker_url))

        import uvloop

        from cholewise_services.checkpoints.storage import CheckpointStore
        from cholewise_services.server import background, lifecycle
        from cholewise_services.server.checkpointing import write_checkpoints_periodically
        from cholewise_services.server.outbound import parse_receiver, send_advice_continuously

        proxies, senders = _parse_networks(trusted_proxies), _parse_networks(mllp_allow)
        http = lifecycle.Listener(http_host, http_port, tls.http_cert, tls.http_key, None, proxies)
        mllp = lifecycle.Listener(mllp_host, mllp_port, tls.mllp_cert, tls.mllp_key, tls.mllp_client_ca, senders)
        http.require_protection("HTTP", "--http-cert or --trusted-proxies")
        mllp.require_protection("MLLP", "--mllp-cert or --mllp-allow")
        files = outbound_ca, outbound_cert, outbound_key
        receiver = parse_receiver(outbound_mllp, *files, cleartext=outbound_cleartext) if outbound_mllp else None
        initial_mode = "live" if all(map(lifecycle.is_loopback, (http_host, mllp_host))) else "silent"
        service = stack.enter_context(
            storage.open_service(
                create=True, site_file=site, policy_file=policy, mode=mode, model=model, initial_mode=initial_mode
            )
        )
        prepare_workers()
        paths = storage.checkpoint_dir, storage.checkpoint_key, storage.public_keys
        checkpoints = CheckpointStore(service.database, service.data_dir, *paths)
        service = dataclasses.replace(service, checkpoints=checkpoints)

        def report_ready(http_port: int, mllp_port: int) -> None:
            url = f"http{'s' * bool(tls.http_cert)}://{http_host}:{http_port}"
            _announce_readiness(service, url, f"{mllp_host}:{mllp_port}", storage.data_dir)

        with (
            write_checkpoints_periodically(checkpoints, checkpoint_seconds),
            background.update_problems_periodically(service),
            background.requeue_periodically(service),
            send_advice_continuously(service, receiver) if receiver else nullcontext(),
            workers,  # stopped before the last checkpoint and the database's last connection
        ):
            uvloop.run(lifecycle.run_server(service, http, mllp, dispatcher, trust, report_ready))


@app.command("worker", rich_help_panel=RUN)
def run_worker(
    storage: Storage,
    broker_url: BrokerUrl = None,
    concurrency: Annotated[int, define_setting(None, "CONCURRENCY", "Processes that file and advise.", min=1)] = 1,
    check: Annotated[bool, typer.Option(help="Only ask whether a worker on this host answers.")] = False,
) -> None:
    """Run a Celery worker."""
    from cholewise_services import logs
    from cholewise_services.cli.bootstrap import open_database
    from cholewise_services.cli.dispatchers import FILING_FACTORY, load_advice_factory
    from cholewise_services.startup_gc import resume_collection
    from cholewise_workers import celery_app

    if not broker_url:
        raise CholewiseError("A worker needs --broker-url. Without a broker, `cholewise serve` computes the advice.")
    location = open_database(storage.data_dir, storage.database_url).location
    factories = {} if check else {**FILING_FACTORY, **load_advice_factory()}
    celery = celery_app.create_worker_app(
        options.validate_broker_url(broker_url), location, factories, logs.configure_logging
    )
    if not check:
        resume_collection()
        celery_app.run_worker(celery, concurrency)
    elif not celery_app.ping_local_worker(celery):
        raise CholewiseError("No worker on this host answers.")


@app.command("migrate", rich_help_panel=RUN)
def migrate_database(storage: Storage, model: StoredModel = None) -> None:
    """Create the database, or bring it up to date."""
    from cholewise_services.usecases.models.model_versions import list_versions

    with storage.open_service(create=True, model=model):
        print("The database is up to date.")
    for version in storage.run_use_case(list_versions):
        if version.use != "idle":
            print(f"{version.label} is the {version.use} model.")


def _parse_networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    try:
        return tuple(ip_network(part) for part in text.replace(",", " ").split())
    except ValueError as error:
        raise CholewiseError(f"{error}. Give addresses or networks, such as 192.0.2.7,198.51.100.0/24.") from None


def _announce_readiness(service: Service, http: str, mllp: str, data_dir: Path | None) -> None:
    import structlog

    from cholewise_store.repositories import configuration, model_registry
    from cholewise_store.repositories.credentials import list_tokens

    structlog.get_logger().info("service.ready", http=http, mllp=mllp)
    print(f"Cholewise is ready: HTTP on {http}, MLLP on {mllp}.", flush=True)
    with service.database.read() as snapshot:
        active, site = configuration.get_active_configuration(snapshot), service.intake.get_active_site(snapshot)
        model = model_registry.get_identity(snapshot, active.model_id)
        effect = (
            "advice is shown" if active.mode == "live" else "advice is recorded but not shown; --mode live shows it"
        )
        print(f"Mode: {active.mode} ({effect}).")
        print(sanitize_text(f"Model: {model.name}:{model.version}."))
        print(
            f"Time zone: {site.time_zone or 'inferred for each sender, and UTC until then; the site file sets none'}."
        )
        if not list_tokens(snapshot):
            data_dir_option = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir and service.database.file else ""
            print("Nobody has a token yet. To make one:")
            print(f"  cholewise token create --name YOU --role clinician{data_dir_option}")
    sys.stdout.flush()
