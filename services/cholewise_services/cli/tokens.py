"""`cholewise token`."""

from typing import Annotated, Literal

import typer

from cholewise_services.cli.options import CheckpointStorage, Storage, define_model
from cholewise_services.cli.output import print_table, sanitize_text
from cholewise_services.cli.root import token


@token.command("create")
def create_token(
    storage: Storage,
    name: Annotated[str, typer.Option(help="The token's owner, as the audit trail will show.")],
    role: Annotated[Literal["ehr", "clinician", "auditor", "admin", "metrics"], typer.Option(case_sensitive=False)],
    days: Annotated[float, typer.Option(min=0, max=3650, help="How long it lasts.")] = 365,
    model: Annotated[str | None, define_model("The model of a new database.", hidden=True)] = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.usecases.access import tokens

    with storage.open_service(create=True, initial_model=model) as service:
        print(tokens.create_token(service, get_cli_actor(), name, role, days))


@token.command("list")
def list_tokens(storage: Storage) -> None:
    """List the tokens, without their secrets."""
    from cholewise_store.repositories import credentials

    with storage.open_service() as service, service.database.read() as snapshot:
        now, tokens = service.database.clock(), credentials.list_tokens(snapshot)
    rows = [(t.id, t.name, t.role, t.created_at[:10], t.expires_at[:10], t.get_state(now)) for t in tokens]
    print_table(("Id", "Name", "Role", "Created", "Expires", "State"), rows, "There are no tokens.")


@token.command("revoke")
def revoke_token(
    storage: CheckpointStorage,
    id_or_name: Annotated[str, typer.Argument(metavar="ID_OR_NAME", help="A name revokes all its tokens.")],
) -> None:
    """Revoke a token at once, in every process, with its console sessions."""
    from cholewise_services.usecases.access import tokens

    for revoked in storage.run_use_case(tokens.revoke_tokens, id_or_name):
        print(f"Revoked token {revoked.id} ({sanitize_text(revoked.name)}, {revoked.role}).")
    with storage.open_checkpoints() as checkpoints:
        checkpoints.try_write_checkpoint()  # so that a restore repeats the revocation
