"""Registered model versions and their life-cycle stages."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import select

from cholewise_model.recommendation import ModelId
from cholewise_store.repositories.configuration import Configuration
from cholewise_store.schema import configurations, model_stages, models
from cholewise_store.transaction import Snapshot, Transaction

Stage = Literal["draft", "design", "lab_test", "field_test", "implementation", "retired"]


class ModelRecord(Struct, frozen=True):
    id: int
    name: str
    version: str
    sha256: str
    registered_at: str


class StageChange(Struct, frozen=True):
    stage: Stage
    note: str
    actor: str
    at: str


def list_models(snapshot: Snapshot) -> list[ModelRecord]:
    query = select(*models.c["id", "name", "version", "sha256", "created_at"]).order_by(models.c.id)
    return [ModelRecord(*row) for row in snapshot.execute(query)]


def list_configurations(snapshot: Snapshot) -> list[Configuration]:
    query = select(*configurations.c[Configuration.__struct_fields__]).order_by(configurations.c.id)
    return [Configuration(*row) for row in snapshot.execute(query)]


def get_identity(snapshot: Snapshot, model_id: int) -> ModelId:
    query = select(*models.c["name", "version", "sha256"]).where(models.c.id == model_id)
    return ModelId(*snapshot.execute(query).one())


def get_stage_histories(snapshot: Snapshot) -> dict[int, list[StageChange]]:
    """Return the stage changes of each model, oldest first, keyed by model id."""
    histories: dict[int, list[StageChange]] = {}
    for row in snapshot.execute(select(model_stages).order_by(model_stages.c.id)):
        histories.setdefault(row.model_id, []).append(StageChange(row.stage, row.note, row.actor, row.created_at))
    return histories


def append_stage(transaction: Transaction, actor: str, model_id: int, stage: Stage, note: str) -> None:
    columns = {"model_id": model_id, "stage": stage, "note": note.strip(), "actor": actor}
    transaction.append(model_stages, actor, "model.staged", **columns)
    transaction.flush()
