"""The tables.

A *sealed* table is append-only. The id of each row is the position of the audit event that holds the row's digest.
Its columns are only text, bytes and integers, which every database returns unchanged: timestamps and JSON are text.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData(
    naming_convention={"ix": "%(table_name)s_by_%(column_0_N_name)s", "fk": "%(table_name)s_%(column_0_name)s_fk"}
)
Id = BigInteger().with_variant(Integer, "sqlite")  # in SQLite only INTEGER makes the key the row id


def _define_table(name: str, *items: SchemaItem, sealed: bool = False) -> Table:
    id_column = Column("id", Id, primary_key=True, autoincrement=False)
    return Table(name, metadata, id_column, _define_text("created_at"), *items, info={"sealed": sealed})


def _define_text(name: str, *, null: bool = False, **options: Any) -> Column[str]:
    return Column(name, Text, nullable=null, **options)


def _define_integer(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False)


def _define_foreign_key(name: str, table: str, *, null: bool = False, index: bool = False) -> Column[int]:
    # Deferred, because a transaction writes table by table rather than row by row.
    key = ForeignKey(f"{table}.id", deferrable=True, initially="DEFERRED")
    return Column(name, Id, key, nullable=null, index=index)


def _define_partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


# The events whose existence is queried. Without an index, a query for one that is absent would scan the whole log.
IS_MARKER_EVENT_SQL = "action IN ('checkpoints.started', 'mode.recorded', 'replay.started')"
audit = _define_table(
    "audit",
    _define_text("actor"),
    _define_text("action"),
    Column("encounter_id", Id),
    _define_text("detail", null=True),  # ids, counts and settings; never patient data
    _define_text("record_table", null=True),
    _define_text("record_digest", null=True),
    _define_text("hash"),  # of the previous event's hash and every column above
    _define_partial_index("audit_by_encounter", "encounter_id", where="encounter_id IS NOT NULL"),
    _define_partial_index("audit_markers", "action", where=IS_MARKER_EVENT_SQL),
)

messages = _define_table(
    "messages",
    _define_text("received_at"),
    _define_text("sender"),
    _define_text("control_id", index=True),
    _define_text("kind"),
    _define_text("visit", null=True),  # set only by release 0.1.0; `message_visits` replaces it
    _define_text("fingerprint", index=True, unique=True),  # identical for a resend
    _define_text("site_sha256"),
    Column("raw", LargeBinary, nullable=False),  # in the form of `compressed_values`
    sealed=True,
)


def _define_message_table(name: str, *columns: Column[Any]) -> Table:
    key = ForeignKey("messages.id", deferrable=True, initially="DEFERRED")
    return Table(name, metadata, Column("message_id", Id, key, primary_key=True, autoincrement=False), *columns)


inbox = _define_message_table(  # the work queue of messages that are stored but not filed
    "inbox",
    _define_text("received_at"),
    _define_text("actor"),
    Column("live", Boolean, nullable=False),  # sent alone in a frame, so its receipt dates the sender's clock
    Column("isolated", Boolean, nullable=False),  # large or slow to map, so filed in a task of its own
    _define_integer("attempts"),
)

message_visits = _define_message_table("message_visits", _define_text("visit", index=True))
"""The visit number, or else the account number, of the first patient in each filed message."""

message_mrns = _define_message_table("message_mrns", _define_text("mrn", index=True))
"""The MRN of the first patient in each message that has no observation."""

UNANCHORED = "(visit IS NULL OR held IS NOT NULL)"
"""The condition for observations whose assignment may change when the patient's encounters change."""
BEDSIDE_ENTRY = "message_id IS NULL AND replaces IS NULL AND kind = 'result'"
"""The condition for bedside findings as they were first stored."""

observations = _define_table(
    "observations",
    _define_foreign_key("message_id", "messages", null=True),  # NULL for a bedside entry
    _define_foreign_key("encounter_id", "encounters", null=True),
    _define_text("held", null=True),  # the quarantine reason; the encounter, if any, only gets a warning
    Column("replaces", Id),  # the row that this one reassigns or, if `body` is NULL, withdraws
    _define_text("mrn"),
    _define_text("visit", null=True),
    _define_text("site_sha256", null=True),
    _define_text("kind"),
    _define_text("address"),  # the patient identifiers as sent, from which the assignment can be recomputed
    _define_text("body", null=True),  # JSON in the form of `compressed_values`, as is `address`
    Index("observations_by_encounter", "encounter_id", "id", "message_id"),
    _define_partial_index("observations_by_message", "message_id", where="message_id IS NOT NULL"),
    _define_partial_index("observations_entered", "encounter_id", "created_at", where=BEDSIDE_ENTRY),
    _define_partial_index("observations_replaced_once", "replaces", where="replaces IS NOT NULL", unique=True),
    _define_partial_index("observations_loose", "mrn", where=UNANCHORED),
    _define_partial_index("observations_held", "id", where="held IS NOT NULL"),
    sealed=True,
)

identity_changes = _define_table(
    "identity_changes",
    _define_foreign_key("message_id", "messages", index=True),
    Column("replaces", Id, index=True, unique=True),
    _define_text("old_mrn", index=True),
    _define_text("new_mrn", index=True),
    _define_text("body", null=True),
    sealed=True,
)

EXPIRING = "expires_at IS NOT NULL AND ended_at IS NULL"

# Derived from observations and identity changes, so neither sealed nor append-only.
encounters = _define_table(
    "encounters",
    _define_text("authority"),
    _define_text("mrn", index=True),
    _define_text("visit", null=True, index=True),
    _define_text("account", null=True, index=True),
    Column("active", Boolean, nullable=False),  # false once all its observations are reassigned
    Column("merged_into", Id),
    _define_text("profile"),  # the serialized EncounterState, the source of the columns down to `removal_noted`
    _define_text("name"),
    _define_text("sex", null=True),
    _define_text("birth_date", null=True),
    Column("age", Integer),
    _define_text("location", null=True),
    _define_text("started_at"),
    _define_text("ended_at", null=True),
    Column("enrolled", Boolean, nullable=False),
    Column("removal_noted", Boolean, nullable=False),  # an observation records a gallbladder removal
    _define_integer("revision"),
    _define_integer("generation"),  # incremented when observations leave, to invalidate workers' cached resolvers
    Column("replayed", Boolean, nullable=False),  # the latest revision came from a replay
    _define_text("pending_since", null=True),  # the work queue: set while the advice is out of date
    _define_integer("attempts"),
    _define_text("parked", null=True),  # the reason that this revision was dead-lettered
    _define_integer("advised_revision"),
    Column("advice_id", Id),
    _define_text("advised_digest", null=True),  # of the advice's inputs, to skip unchanged revisions
    _define_text("expires_at", null=True),  # copied to `ended_at` when the feed's time reaches it
    Column("priority", Integer, nullable=False, server_default="1"),  # the worklist's rank of the latest urgency
    _define_text("search_text", server_default=""),  # the name and numbers, normalized
    _define_partial_index(
        "encounters_worklist",
        *("enrolled", "ended_at", "priority", "started_at", "id", "location", "search_text"),
        where="ended_at IS NULL",
    ),
    Index("encounters_searched", "started_at", "id", "active", "search_text"),  # a search scans this, not the table
    _define_partial_index("encounters_expiring", "expires_at", where=EXPIRING),
    _define_partial_index("encounters_pending", "pending_since", where="pending_since IS NOT NULL"),
    _define_partial_index("encounters_parked", "id", where="parked IS NOT NULL"),
    _define_partial_index("encounters_merged", "merged_into", where="merged_into IS NOT NULL"),
    Index(None, "enrolled", "ended_at", "id"),
)

advice = _define_table(
    "advice",
    _define_foreign_key("encounter_id", "encounters"),
    _define_integer("revision"),
    _define_foreign_key("configuration_id", "configurations"),
    _define_integer("shadow"),  # 1 for the shadow model's advice, which is never served
    _define_integer("replayed"),
    _define_integer("imaged"),  # 1 once any imaging result is among the inputs
    _define_text("status"),
    _define_text("next_step", null=True),
    _define_text("treatment", null=True),
    _define_text("inputs"),  # JSON in the form of `compressed_values`, as is `body`
    _define_text("body"),
    Index("advice_once", "encounter_id", "revision", "configuration_id", "shadow", unique=True),
    # A covering index for selecting the index advice, which would otherwise read a page for each row.
    Index(
        "advice_in_brief",
        *("encounter_id", "shadow", "id", "created_at", "configuration_id"),
        *("replayed", "imaged", "status", "next_step", "treatment"),
    ),
    sealed=True,
)

servings = _define_table(
    "servings",
    _define_foreign_key("encounter_id", "encounters", index=True),
    _define_foreign_key("advice_id", "advice", null=True),  # NULL if the response had no advice
    _define_text("status"),
    _define_text("channel"),
    _define_text("actor"),
    _define_text("card", null=True),  # the uuid of the CDS Hooks card
    _define_partial_index("servings_by_card", "card", where="card IS NOT NULL", unique=True),
    sealed=True,
)

outbox = _define_table(  # advice to send as HL7; an id is the position of its `advice.queued` event
    "outbox",
    Column("encounter_id", Id, nullable=False),
    Column("advice_id", Id),  # NULL for a withdrawal
    Column("is_first", Boolean, nullable=False),
    _define_text("sent_at", null=True),
    _define_partial_index("outbox_unsent", "id", where="sent_at IS NULL"),
    Index("outbox_by_encounter", "encounter_id", "id"),
    Index("outbox_by_created_at", "created_at"),
)

outbox_state = Table(  # at most one row
    "outbox_state",
    metadata,
    Column("advice_cursor", Id, primary_key=True, autoincrement=False),
    _define_text("holder"),
    _define_text("lease_until"),
)

decisions = _define_table(
    "decisions",
    _define_foreign_key("encounter_id", "encounters", index=True),
    _define_foreign_key("advice_id", "advice", null=True),  # the advice last served before it, if any was
    _define_text("kind"),
    _define_text("choice", null=True),  # NULL if a card was overridden without naming an alternative
    _define_text("advised", null=True),
    _define_text("reason_code", null=True),
    _define_text("reason", null=True),
    _define_text("decided_at"),
    _define_text("actor"),
    _define_text("card", null=True),
    _define_partial_index("decisions_by_card", "card", where="card IS NOT NULL"),
    sealed=True,
)

OUTCOME_WITHDRAWAL = "substr(body, 3, 9) = 'withdraws'"

outcomes = _define_table(
    "outcomes",
    _define_foreign_key("encounter_id", "encounters", index=True),
    _define_text("actor"),
    _define_text("body"),
    _define_partial_index("outcomes_withdrawn", "encounter_id", where=OUTCOME_WITHDRAWAL),
    sealed=True,
)

estimates = _define_table(
    "estimates", _define_text("actor", index=True), _define_text("vignette"), _define_text("body"), sealed=True
)
"""A physician's estimate for a lab test vignette, with the model's result."""

models = _define_table(
    "models",
    _define_text("name"),
    _define_text("version"),
    _define_text("sha256"),
    _define_text("text"),
    Index("models_once", "name", "version", unique=True),
    sealed=True,
)

model_stages = _define_table(
    "model_stages",
    _define_foreign_key("model_id", "models"),
    _define_text("stage"),
    _define_text("note"),
    _define_text("actor"),
    sealed=True,
)

configurations = _define_table(  # the last row is active
    "configurations",
    _define_foreign_key("model_id", "models"),
    _define_foreign_key("shadow_model_id", "models", null=True),
    _define_text("mode"),
    _define_text("policy"),
    _define_text("actor"),
    sealed=True,
)

sites = _define_table("sites", _define_text("sha256"), _define_text("text"), sealed=True)  # the last row is active

tombstones = _define_table("tombstones", Column("record_id", Id, nullable=False, index=True, unique=True), sealed=True)
"""Marks a purged row, whose audit event remains."""

tokens = _define_table(
    "tokens",
    _define_text("name"),
    _define_text("role"),
    _define_text("sha256", index=True, unique=True),
    _define_text("expires_at"),
    sealed=True,
)

revocations = _define_table("revocations", _define_foreign_key("token_id", "tokens", index=True), sealed=True)

sessions = Table(
    "sessions",
    metadata,
    _define_text("sha256", primary_key=True),
    _define_foreign_key("token_id", "tokens", null=True),
    _define_text("created_at"),
    _define_text("expires_at", index=True),
    _define_text("actor", null=True),  # JSON, for a single sign-on, which has no token
)

used_jwts = Table(
    "used_jwts", metadata, _define_text("sha256", primary_key=True), _define_text("expires_at", index=True)
)

problems = Table(
    "problems",
    metadata,
    Column("id", Id, primary_key=True),
    _define_text("created_at"),
    _define_foreign_key("message_id", "messages", null=True, index=True),  # NULL for a rejected frame
    _define_text("code"),
    _define_text("text"),
    _define_text("resolved_at", null=True),
    _define_text("resolution", null=True),  # NULL if a replay no longer finds the problem
    _define_text("sender", null=True),  # with `control_id`, copied from the message by the next queue update
    _define_text("control_id", null=True),
    _define_text("peer", null=True),  # the network address of a rejected frame
    Column("observation_id", Id),  # of a held result
    _define_partial_index("problems_open", "sender", "code", "id", where="resolved_at IS NULL"),
    _define_partial_index("problems_held", "observation_id", where="observation_id IS NOT NULL"),
)

problem_checks = Table("problem_checks", metadata, Column("position", Id, primary_key=True, autoincrement=False))
"""One row: the audit position up to which observations have been checked against the open problems."""

senders = Table(
    "senders",
    metadata,
    _define_text("sender", primary_key=True),
    Column("messages", BigInteger, nullable=False),
    _define_text("last_at"),
    Column("last_epoch", Double),  # `last_at` in seconds, for arithmetic in SQL
    Column("usual_gap_seconds", Double, nullable=False, server_default="0"),
    Column("observed_seconds", Double, nullable=False, server_default="0"),  # the period that the usual gap covers
)

facility_clocks = Table(  # `body` holds the inferred UTC offsets by sending application, on which a replay depends
    "facility_clocks", metadata, _define_text("facility", primary_key=True), _define_text("body")
)

unmapped_codes = Table(
    "unmapped_codes",
    metadata,
    _define_text("sender", primary_key=True),
    _define_text("system", primary_key=True),
    _define_text("code", primary_key=True),
    _define_text("name"),
    Column("count", BigInteger, nullable=False),
    _define_text("last_at"),
)

SEALED_TABLES = {table.name: table for table in metadata.tables.values() if table.info.get("sealed")}
