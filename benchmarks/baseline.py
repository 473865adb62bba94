"""A baseline implementation from off-the-shelf libraries, to benchmark against.

It does less than Cholewise: no audit trail, corrections, units or decision layer, and a keyword search for reports.
"""

import re
import socketserver
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from datetime import date
from functools import cached_property
from typing import Any

from celery import Celery, signals
from sqlalchemy import JSON, ForeignKey, create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from cholewise_model.inference.network import load_network
from cholewise_services.hl7.framing import Framer, encode_frame

_CODES = {"8310-5": "temperature", "6690-2": "wbc"}
_KEYWORDS = {"us_gallstones": "stone|calculus|cholelithiasis", "us_thick_wall": "wall", "us_murphy": "Murphy"}
_NEGATION = re.compile(r"\b(no|not|free|negative|measures)\b", re.IGNORECASE)
_TESTS = {"gallstones": ("us_gallstones", "ct_gallstones"), "cholecystitis": ("us_thick_wall", "us_murphy", "hida")}


class Base(DeclarativeBase):
    pass


class Message(Base):
    __tablename__ = "peer_messages"
    id: Mapped[int] = mapped_column(primary_key=True)
    visit: Mapped[str] = mapped_column(index=True)
    raw: Mapped[str]
    findings: Mapped[dict[str, str]] = mapped_column(JSON)


class Advice(Base):
    __tablename__ = "peer_advice"
    message_id: Mapped[int] = mapped_column(ForeignKey(Message.id), primary_key=True)
    body: Mapped[dict[str, Any]] = mapped_column(JSON)


class BaselineStack:
    def __init__(self, database_url: str, broker_url: str) -> None:
        self.engine = create_engine(database_url)
        self.celery = Celery("peer", broker=broker_url, set_as_current=False)
        self.celery.conf.update(task_default_queue="peer", task_acks_late=True, task_ignore_result=True)

        @self.celery.task(name="advise", shared=False)
        def compute_advice(message_id: int) -> None:
            self._compute_advice(message_id)

        self._task = compute_advice

    def create_tables(self) -> None:
        Base.metadata.create_all(self.engine)

    def count_pending(self) -> int:
        with Session(self.engine) as session:
            query = select(func.count()).select_from(Message).outerjoin(Advice).where(Advice.message_id.is_(None))
            return session.scalar(query) or 0

    def run_server(self, on_ready: Callable[[object], None]) -> None:
        """Serve MLLP with one thread per connection. hl7apy's own server is unsuitable: it closes after one message."""
        receive = self._handle_message

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                framer = Framer()
                while data := self.request.recv(65536):
                    for received in framer.feed(data):
                        if isinstance(received, bytes):
                            self.request.sendall(encode_frame(receive(received.decode()).encode()))

        class Server(socketserver.ThreadingTCPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            on_ready(server.server_address[1])
            server.serve_forever()

    def run_worker(self, on_ready: Callable[[object], None]) -> None:
        self._inference  # noqa: B018 (pgmpy's slow import is paid before the clock starts)
        signals.worker_ready.connect(lambda **_: on_ready("ready"), weak=False)
        self.celery.worker_main(["--quiet", "worker", "--loglevel=ERROR", "--without-mingle"])

    def _handle_message(self, text: str) -> str:
        from hl7apy.core import Message as Hl7Message
        from hl7apy.parser import parse_message

        parsed = parse_message(text, find_groups=False)
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            session.add(row := Message(visit=parsed.pv1.pv1_19.value, raw=text, findings=_extract_findings(parsed)))
        self._task.delay(row.id)
        ack = Hl7Message("ACK", version=parsed.version)
        ack.msh.msh_9, ack.msh.msh_10, ack.msh.msh_11 = "ACK", str(row.id), "P"
        ack.msa.msa_1, ack.msa.msa_2 = "AA", parsed.msh.msh_10.value
        return str(ack.to_er7())

    @cached_property
    def _inference(self) -> Any:
        from pgmpy.inference import VariableElimination

        from cholewise_model.pgmpy_form import to_pgmpy

        return VariableElimination(to_pgmpy(load_network()))

    def _compute_advice(self, message_id: int) -> None:
        with Session(self.engine) as session, session.begin():
            visit = session.get_one(Message, message_id).visit
            rows = session.scalars(select(Message.findings).where(Message.visit == visit).order_by(Message.id))
            evidence = {name: state for findings in rows for name, state in findings.items()}
            body = {}
            for disease, tests in _TESTS.items():
                # The disease alone, then with each test still to do, which is what informativeness needs.
                for names in [[disease], *([disease, test] for test in tests if test not in evidence)]:
                    body[" ".join(names)] = self._inference.query(names, evidence, show_progress=False).values.tolist()
            session.add(Advice(message_id=message_id, body=body))


def _extract_findings(message: Any) -> dict[str, str]:
    age = (date.fromisoformat(message.msh.msh_7.value[:8]) - date.fromisoformat(message.pid.pid_7.value)).days / 365.25
    findings = {
        "age": _get_state("age", int(age)),
        "sex": "female" if message.pid.pid_8.value == "F" else "male",
    }
    report_lines = []
    for obx in message.obx:
        if obx.obx_2.value == "TX":
            report_lines.append(obx.obx_5.value)
        elif name := _CODES.get(obx.obx_3.ce_1.value):
            findings[name] = _get_state(name, float(obx.obx_5.value))
    sentences = " ".join(report_lines).partition("Gallbladder:")[2].split(". ")
    for name, keyword in _KEYWORDS.items():
        if sentence := next((candidate for candidate in sentences if re.search(keyword, candidate)), None):
            findings[name] = "absent" if _NEGATION.search(sentence) else "present"
    return findings


def _get_state(name: str, value: float) -> str:
    node = load_network().nodes[name]
    assert node.measure
    return node.states[
        (bisect_right if node.measure.edge_belongs == "above" else bisect_left)(node.measure.edges, value)
    ]
