"""Write an upgrade fixture through the CLI and HTTP API of an installed release. All patients are fictitious.

    python tests/upgrade/write_fixture.py RELEASE_VENV/bin/cholewise OUTPUT.tar.xz [EMPTY_POSTGRESQL_URL]

An OUTPUT name that contains a key of `SMALL_STORE_POLICIES` gives a store with one open encounter and no shadow model.

The archive holds the data directory (with a throwaway checkpoint key), a backup, the site and policy files,
`expected.json` and, for PostgreSQL, `dump.sql` from `pg_dump`. Its tokens expire after ten years, the maximum.
"""

import itertools
import json
import os
import random
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

SITE_FILE = """time_zone: America/Chicago
codes:
  - {code: "0123", system: OLDLAB, means: wbc, unit: 10*9/L}
enrollment: {phrases: [sore tummy]}
authorities: {GENERAL: [GENERAL-LAB]}
"""
POLICY_FILE = """examinations:
  ct: {fee_dollars: 450}
treatments:
  observe:
    with_cholecystitis:
      qalys_lost: {value: 0.25, source: local audit}
priors: {gallstones: 0.25}
"""
SMALL_STORE_POLICIES = {
    "-default-": POLICY_FILE,
    "-priors-": "priors: {appendicitis: 0.6, gastroenteritis: 0.6}\n",  # impossible with one primary cause
}
REPORTS = {
    True: "Several gallstones. Probable thickening of the gallbladder wall. Positive sonographic Murphy sign.",
    False: "No gallstones. The wall measures 2 mm.",
}
PATIENT_COUNT = 14
START_TIME = datetime.now(UTC) - timedelta(hours=6)
control_ids = itertools.count(1)


def format_time(minutes):
    return (START_TIME + timedelta(minutes=minutes)).strftime("%Y%m%d%H%M%S+0000")


def build_message(message_type, patient, minutes, *segments, discharged=False):
    header = f"MSH|^~\\&|EHR|GENERAL|CHOLEWISE||{format_time(minutes)}||{message_type}|C{next(control_ids)}|P|2.5.1"
    pid = f"PID|1||M{patient}^^^GENERAL^MR||EXAMPLE^PATIENT||{1950 + patient % 100 * 3}0612|{'FM'[patient % 2]}"
    pv1 = f"PV1|1|E{'|' * 17}V{patient}{'|' * 25}{format_time(0)}|{format_time(minutes) if discharged else ''}"
    return "\r".join([header, pid, *([] if message_type == "ADT^A40" else [pv1]), *segments, ""])


def build_result(patient, minutes, code, value, unit="", *, value_type="NM", status="F", study=None):
    """Return an ORU^R01. Results with the same `patient` and `code` are versions of one result."""
    observed_at = format_time(20)
    request = f"OBR|1||F{patient}-{code[:4]}|{study or code}|||{observed_at}{'|' * 15}{format_time(minutes)}"
    observation = f"OBX|1|{value_type}|{code}||{value}|{unit}|||||{status}|||{observed_at}"
    return build_message("ORU^R01", patient, minutes, request, observation)


class Release:
    """The release under test, with its data in the working directory."""

    def __init__(self, executable, database_url):
        self.executable, self.tokens = executable, {}
        self.environment = os.environ | {"CHOLEWISE_DATA_DIR": "data", "CHOLEWISE_DATABASE_URL": database_url}
        self.environment |= {"USER": "operator", "LOGNAME": "operator"}

    def run_command(self, *arguments):
        return subprocess.check_output([self.executable, *arguments], env=self.environment, text=True).strip()

    @contextmanager
    def run_server(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = [f"--http-port={port}", "--mllp-port=0", "--site=site.yaml", "--policy=policy.yaml"]
        transport = httpx.HTTPTransport(retries=8)
        with (
            subprocess.Popen([self.executable, "serve", *options], env=self.environment) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/", transport=transport, timeout=60) as self.client,
        ):
            try:
                yield
            finally:
                server.terminate()

    def send_request(self, role, method, path, **options):
        headers = {"Authorization": f"Bearer {self.tokens[role]}"}
        return self.client.request(method, path, headers=headers, **options).raise_for_status()

    def send_message(self, message):
        """Post `message` and wait until its advice is stored."""
        assert "MSA|AA|" in self.send_request("ehr", "POST", "hl7", content=message).text
        while self.send_request("admin", "GET", "status").json()["pending"]:
            time.sleep(0.05)


def write_encounter(release, patient, rng):
    """Store one encounter from registration to outcome and return its id. The last patient's stays open."""
    has_disease = patient % 3 != 0
    release.send_message(build_message("ADT^A04", patient, 0, f"PV2|||^{rng.choice(['ABD PAIN', 'sore tummy'])}"))
    (encounter,) = release.send_request("clinician", "GET", f"encounters?visit=V{patient}").json()["items"]
    path = f"encounters/{encounter['id']}"
    release.send_message(build_result(patient, 25, "8310-5^Temp^LN", rng.choice([36.8, 38.6]), "Cel"))
    release.send_message(build_result(patient, 30, "0123^WBC^OLDLAB", rng.choice([7.2, 12.6, 17.0])))
    if patient in (1, 2):  # a correction and a retraction
        release.send_message(build_result(patient, 40, "0123^WBC^OLDLAB", 15.5, status="CW"[patient - 1]))
    if patient == 4:  # a duplicate record, merged into this one
        release.send_message(build_message("ADT^A04", 104, 5, "PV2|||^ABD PAIN"))
        release.send_message(build_message("ADT^A40", patient, 45, "MRG|M104^^^GENERAL^MR"))
    findings = {"guarding": rng.choice(["present", "absent", "probable"]), "vomiting": {"present": 0.7}}
    release.send_request("clinician", "POST", f"{path}/observations", json={"findings": findings})
    if patient == 5:
        release.send_request("clinician", "POST", f"{path}/observations", json={"findings": {"guarding": None}})
    release.send_request("clinician", "GET", f"{path}/recommendation?wait=30")
    release.send_request("clinician", "POST", f"{path}/decisions", json={"test": "ultrasound", "reason": "Protocol"})
    report, study = REPORTS[has_disease != (patient in (7, 9))], "24532-4^US abdomen RUQ^LN"
    release.send_message(build_result(patient, 90, "18748-4^Report^LN", report, value_type="TX", study=study))
    release.send_request("clinician", "GET", f"{path}/recommendation?wait=30")
    if patient == PATIENT_COUNT:
        return encounter["id"]
    decision = {"treatment": rng.choice(["early_cholecystectomy", "observe"]), "reason": "Patient's preference"}
    release.send_request("clinician", "POST", f"{path}/decisions", json=decision)
    diagnosis = f"DG1|1||{'K81.0' if has_disease else 'K35.80'}^^I10|||F"
    release.send_message(build_message("ADT^A03", patient, 240, diagnosis, discharged=True))
    if patient <= 10:
        outcome = {"source": "pathology", "diagnoses": {"cholecystitis": "present" if has_disease else "absent"}}
        release.send_request("auditor", "POST", f"{path}/outcome", json=outcome)
    return encounter["id"]


def write_store(release):
    """Populate the store and return the values that a later release must reproduce."""
    Path("site.yaml").write_text(SITE_FILE, encoding="utf-8")
    Path("policy.yaml").write_text(POLICY_FILE, encoding="utf-8")
    release.run_command("migrate")
    for name in ("ehr", "clinician", "auditor", "admin", "revoked"):
        role = "clinician" if name == "revoked" else name
        release.tokens[name] = release.run_command("token", "create", f"--name={name}", f"--role={role}", "--days=3650")
    release.run_command("token", "revoke", "revoked")
    with release.run_server():
        release.send_request("admin", "GET", "status")
        release.run_command("model", "register", "meta-analytic-2024")
        release.run_command("model", "shadow", "meta-analytic-2024")
        rng = random.Random(1)
        encounter_ids = [write_encounter(release, patient, rng) for patient in range(1, PATIENT_COUNT + 1)]
        paths = [f"encounters/{encounter_ids[index]}/timeline" for index in (0, 1, 3, 4)]
        responses = {"auditor": {path: release.send_request("auditor", "GET", path).json() for path in paths}}
        path = f"encounters/{encounter_ids[0]}/recommendation"
        responses["clinician"] = {path: release.send_request("clinician", "GET", path).json()}
    expected = {"tokens": release.tokens, "responses": responses, "open_encounter_id": encounter_ids[-1]}
    for command in ("evaluate", "model compare", "audit replay --all"):
        expected[command] = json.loads(release.run_command(*command.split(), "--json"))
    release.run_command("backup", "backup.db")
    expected["audit verify"] = json.loads(release.run_command("audit", "verify", "--json"))
    return expected


def write_small_store(release, policy):
    Path("site.yaml").write_text(SITE_FILE, encoding="utf-8")
    Path("policy.yaml").write_text(policy, encoding="utf-8")
    for role in ("ehr", "admin"):
        release.tokens[role] = release.run_command("token", "create", f"--name={role}", f"--role={role}")
    with release.run_server():
        release.send_message(build_message("ADT^A04", 1, 0, "PV2|||^ABD PAIN"))
    return {}


def dump_database(database_url):
    """Return the database as plain SQL, without comments or psql meta-commands."""
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", database_url], text=True)
    excluded = ("\\restrict", "\\unrestrict", "SET transaction_timeout", "--")
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith(excluded))


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_fixture(executable, output_path, database_url=""):
    with tarfile.open(output_path, "w:xz") as archive, tempfile.TemporaryDirectory() as directory, chdir(directory):
        release = Release(executable, database_url)
        policy = next((text for key, text in SMALL_STORE_POLICIES.items() if key in Path(output_path).name), None)
        expected = write_small_store(release, policy) if policy else write_store(release)
        Path("expected.json").write_text(json.dumps(expected, indent=1), encoding="utf-8")
        if database_url:
            Path("dump.sql").write_text(dump_database(database_url), encoding="utf-8")
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=remove_owner)


if __name__ == "__main__":
    write_fixture(*sys.argv[1:])
