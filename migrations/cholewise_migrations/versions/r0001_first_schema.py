"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("encounter_id", Id, nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("record_table", sa.Text(), nullable=True),
        sa.Column("record_digest", sa.Text(), nullable=True),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "audit_by_encounter",
        "audit",
        ["encounter_id"],
        sqlite_where=sa.text("encounter_id IS NOT NULL"),
        postgresql_where=sa.text("encounter_id IS NOT NULL"),
    )
    op.create_table(
        "encounters",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("authority", sa.Text(), nullable=False),
        sa.Column("mrn", sa.Text(), nullable=False),
        sa.Column("visit", sa.Text(), nullable=True),
        sa.Column("account", sa.Text(), nullable=True),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("merged_into", Id, nullable=True),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=True),
        sa.Column("birth_date", sa.Text(), nullable=True),
        sa.Column("age", sa.Integer(), nullable=True),
        sa.Column("location", sa.Text(), nullable=True),
        sa.Column("started_at", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.Text(), nullable=True),
        sa.Column("enrolled", sa.Boolean(), nullable=False),
        sa.Column("removal_noted", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("replayed", sa.Boolean(), nullable=False),
        sa.Column("pending_since", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("parked", sa.Text(), nullable=True),
        sa.Column("advised_revision", sa.Integer(), nullable=False),
        sa.Column("advice_id", Id, nullable=True),
        sa.Column("advised_digest", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("encounters_by_account", "encounters", ["account"])
    op.create_index("encounters_by_enrolled_ended_at_id", "encounters", ["enrolled", "ended_at", "id"])
    op.create_index("encounters_by_mrn", "encounters", ["mrn"])
    op.create_index("encounters_by_visit", "encounters", ["visit"])
    op.create_index(
        "encounters_merged",
        "encounters",
        ["merged_into"],
        sqlite_where=sa.text("merged_into IS NOT NULL"),
        postgresql_where=sa.text("merged_into IS NOT NULL"),
    )
    op.create_index(
        "encounters_parked",
        "encounters",
        ["id"],
        sqlite_where=sa.text("parked IS NOT NULL"),
        postgresql_where=sa.text("parked IS NOT NULL"),
    )
    op.create_index(
        "encounters_pending",
        "encounters",
        ["pending_since"],
        sqlite_where=sa.text("pending_since IS NOT NULL"),
        postgresql_where=sa.text("pending_since IS NOT NULL"),
    )
    op.create_table(
        "estimates",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("vignette", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("estimates_by_actor", "estimates", ["actor"])
    op.create_table(
        "messages",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("control_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("visit", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("site_sha256", sa.Text(), nullable=False),
        sa.Column("raw", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("messages_by_control_id", "messages", ["control_id"])
    op.create_index("messages_by_fingerprint", "messages", ["fingerprint"], unique=True)
    op.create_index("messages_by_visit", "messages", ["visit"])
    op.create_table(
        "models",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("models_once", "models", ["name", "version"], unique=True)
    op.create_table(
        "senders",
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("messages", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sender"),
    )
    op.create_table(
        "sites",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tokens_by_sha256", "tokens", ["sha256"], unique=True)
    op.create_table(
        "tombstones",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("record_id", Id, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tombstones_by_record_id", "tombstones", ["record_id"], unique=True)
    op.create_table(
        "unmapped_codes",
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("system", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sender", "system", "code"),
    )
    op.create_table(
        "used_jwts",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_index("used_jwts_by_expires_at", "used_jwts", ["expires_at"])
    op.create_table(
        "configurations",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("model_id", Id, nullable=False),
        sa.Column("shadow_model_id", Id, nullable=True),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="configurations_model_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.ForeignKeyConstraint(
            ["shadow_model_id"],
            ["models.id"],
            name="configurations_shadow_model_id_fk",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "identity_changes",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("message_id", Id, nullable=False),
        sa.Column("replaces", Id, nullable=True),
        sa.Column("old_mrn", sa.Text(), nullable=False),
        sa.Column("new_mrn", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["message_id"],
            ["messages.id"],
            name="identity_changes_message_id_fk",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("identity_changes_by_message_id", "identity_changes", ["message_id"])
    op.create_index("identity_changes_by_new_mrn", "identity_changes", ["new_mrn"])
    op.create_index("identity_changes_by_old_mrn", "identity_changes", ["old_mrn"])
    op.create_index("identity_changes_by_replaces", "identity_changes", ["replaces"], unique=True)
    op.create_table(
        "model_stages",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("model_id", Id, nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="model_stages_model_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "observations",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("message_id", Id, nullable=True),
        sa.Column("encounter_id", Id, nullable=True),
        sa.Column("held", sa.Text(), nullable=True),
        sa.Column("replaces", Id, nullable=True),
        sa.Column("mrn", sa.Text(), nullable=False),
        sa.Column("visit", sa.Text(), nullable=True),
        sa.Column("site_sha256", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["encounter_id"],
            ["encounters.id"],
            name="observations_encounter_id_fk",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name="observations_message_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("observations_by_encounter", "observations", ["encounter_id", "id", "message_id"])
    op.create_index(
        "observations_entered",
        "observations",
        ["encounter_id", "created_at"],
        sqlite_where=sa.text("message_id IS NULL AND replaces IS NULL AND kind = 'result'"),
        postgresql_where=sa.text("message_id IS NULL AND replaces IS NULL AND kind = 'result'"),
    )
    op.create_index(
        "observations_by_message",
        "observations",
        ["message_id"],
        sqlite_where=sa.text("message_id IS NOT NULL"),
        postgresql_where=sa.text("message_id IS NOT NULL"),
    )
    op.create_index(
        "observations_held",
        "observations",
        ["id"],
        sqlite_where=sa.text("held IS NOT NULL"),
        postgresql_where=sa.text("held IS NOT NULL"),
    )
    op.create_index(
        "observations_loose",
        "observations",
        ["mrn"],
        sqlite_where=sa.text("(visit IS NULL OR held IS NOT NULL)"),
        postgresql_where=sa.text("(visit IS NULL OR held IS NOT NULL)"),
    )
    op.create_index(
        "observations_replaced_once",
        "observations",
        ["replaces"],
        unique=True,
        sqlite_where=sa.text("replaces IS NOT NULL"),
        postgresql_where=sa.text("replaces IS NOT NULL"),
    )
    op.create_table(
        "outcomes",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("encounter_id", Id, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["encounter_id"], ["encounters.id"], name="outcomes_encounter_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("outcomes_by_encounter_id", "outcomes", ["encounter_id"])
    op.create_table(
        "problems",
        sa.Column("id", Id, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("message_id", Id, nullable=True),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("resolved_at", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name="problems_message_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("problems_by_message_id", "problems", ["message_id"])
    op.create_table(
        "revocations",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("token_id", Id, nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name="revocations_token_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("revocations_by_token_id", "revocations", ["token_id"])
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("token_id", Id, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name="sessions_token_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_index("sessions_by_expires_at", "sessions", ["expires_at"])
    op.create_table(
        "advice",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("encounter_id", Id, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("configuration_id", Id, nullable=False),
        sa.Column("shadow", sa.Integer(), nullable=False),
        sa.Column("replayed", sa.Integer(), nullable=False),
        sa.Column("imaged", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("next_step", sa.Text(), nullable=True),
        sa.Column("treatment", sa.Text(), nullable=True),
        sa.Column("inputs", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["configuration_id"],
            ["configurations.id"],
            name="advice_configuration_id_fk",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["encounter_id"], ["encounters.id"], name="advice_encounter_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "advice_in_brief",
        "advice",
        [
            "encounter_id",
            "shadow",
            "id",
            "created_at",
            "configuration_id",
            "replayed",
            "imaged",
            "status",
            "next_step",
            "treatment",
        ],
    )
    op.create_index("advice_once", "advice", ["encounter_id", "revision", "configuration_id", "shadow"], unique=True)
    op.create_table(
        "decisions",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("encounter_id", Id, nullable=False),
        sa.Column("advice_id", Id, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("choice", sa.Text(), nullable=True),
        sa.Column("advised", sa.Text(), nullable=True),
        sa.Column("reason_code", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("decided_at", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("card", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["advice_id"], ["advice.id"], name="decisions_advice_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.ForeignKeyConstraint(
            ["encounter_id"], ["encounters.id"], name="decisions_encounter_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "decisions_by_card",
        "decisions",
        ["card"],
        sqlite_where=sa.text("card IS NOT NULL"),
        postgresql_where=sa.text("card IS NOT NULL"),
    )
    op.create_index("decisions_by_encounter_id", "decisions", ["encounter_id"])
    op.create_table(
        "servings",
        sa.Column("id", Id, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("encounter_id", Id, nullable=False),
        sa.Column("advice_id", Id, nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("card", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["advice_id"], ["advice.id"], name="servings_advice_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.ForeignKeyConstraint(
            ["encounter_id"], ["encounters.id"], name="servings_encounter_id_fk", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "servings_by_card",
        "servings",
        ["card"],
        unique=True,
        sqlite_where=sa.text("card IS NOT NULL"),
        postgresql_where=sa.text("card IS NOT NULL"),
    )
    op.create_index("servings_by_encounter_id", "servings", ["encounter_id"])
    op.create_table(
        "kept_records",
        sa.Column("encounter_id", Id, autoincrement=False, nullable=False),
        sa.Column("rules", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("last_event", Id, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("encounter_id"),
    )
    _create_append_only_triggers()


def _create_append_only_triggers() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{verb.lower()} BEFORE {verb} ON audit "
                "BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END"
            )
        # REPLACE deletes without firing delete triggers, unless the connection asks for them.
        op.execute(
            "CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit "
            "WHEN EXISTS (SELECT 1 FROM audit WHERE id = NEW.id) "
            "BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END"
        )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE EXCEPTION 'the audit trail is append-only'; END $$"
    )
    op.execute(
        "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
        "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
    )
