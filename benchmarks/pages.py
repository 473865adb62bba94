"""Benchmarks the response times of console pages and CDS Hooks services."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import httpx

from benchmarks.harness import compute_percentile, print_result
from tests.support import ehr
from tests.support.deployment import Deployment
from tests.support.messages import Patient

REQUEST_COUNT = 40
_PAGES = {
    "clinician": (
        *("worklist", "worklist?sort=name", "worklist?urgency=routine&unit=ED&page=2"),
        *("encounters/{open}", "what-if", "lab-test"),
    ),
    "auditor": (
        *("choices", "choices?overrides=true", "choices/{closed}", "choices/{closed}/readers", "patients/{closed}"),
        *("outcomes", "outcomes/{closed}", "evaluation", "lab-results", "trail", "trail?by=nobody", "models"),
    ),
    "admin": (
        *("feed", "problems", "problems/{problem}", "unmapped", "site"),
        *("messages", "messages?code=none", "messages?sender=ADT", "messages/{message}"),
    ),
}
_ID_SOURCES = {  # the page and the link that give the ids for each placeholder
    "open": ("worklist", "encounters"),
    "closed": ("choices", "choices"),
    "problem": ("problems", "problems"),
    "message": ("messages", "messages"),
}


def _time_requests(name: str, call: Callable[[], httpx.Response]) -> httpx.Response:
    """Print the percentiles of `REQUEST_COUNT` calls, including the first, and return the last response."""
    milliseconds = []
    for _ in range(REQUEST_COUNT):
        started = time.perf_counter()
        response = call()
        assert response.status_code == 200, name
        milliseconds.append(1000 * (time.perf_counter() - started))
    p50, p95 = compute_percentile(milliseconds, 50), compute_percentile(milliseconds, 95)
    print_result(name, f"first {milliseconds[0]:.0f} ms, p50 {p50:.0f} ms, p95 {p95:.0f} ms", "p95 100 ms", p95 < 100)
    return response


def _get_csrf_token(page: httpx.Response) -> str:
    return re.findall(r'name="csrf" value="(\w+)"', page.text)[0]


@contextmanager
def _sign_in(deployment: Deployment, role: str) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=f"{deployment.url}/console/", trust_env=False) as browser:
        browser.post(
            "sign-in", data={"csrf": _get_csrf_token(browser.get("sign-in")), "token": deployment.tokens[role]}
        )
        yield browser


def _measure_role(browser: httpx.Client, pages: tuple[str, ...]) -> None:
    """Time `pages`. A page with an id is requested for each id in turn that its list page links to."""
    responses: dict[str, httpx.Response] = {}
    for page in pages:
        paths = [page]
        if placeholder := re.search(r"\{(\w+)}", page):
            source, link = _ID_SOURCES[placeholder[1]]
            ids = dict.fromkeys(re.findall(rf'href="/console/{link}/(\d+)"', responses[source].text))
            paths = [page.replace(placeholder[0], row_id) for row_id in ids]
        requests = map(browser.get, cycle(paths))
        responses[page] = _time_requests(f"/console/{page}", partial(next, requests))


def _measure_search(browser: httpx.Client) -> None:
    """Time a search with its redirect. A text that matches nothing is the worst case, since it scans every name."""
    csrf = _get_csrf_token(browser.get("worklist"))
    for text in ("no such name", "sim", "alder", "123"):
        search = partial(browser.post, "search", data={"csrf": csrf, "number": text}, follow_redirects=True)
        _time_requests(f"/console/search for {text!r}", search)


def measure_pages(deployment: Deployment) -> None:
    """Time the pages of a service that has just started."""
    for role, pages in _PAGES.items():
        with _sign_in(deployment, role) as browser:
            _measure_role(browser, pages)
            if role == "clinician":
                _measure_search(browser)
    patient = Patient.create()
    deployment.send(patient.build_registration(), patient.build_temperature(38.6), patient.build_wbc(14))
    deployment.get_recommendation(deployment.get_encounter_id(patient))
    for path, call in (
        (ehr.VIEW, ehr.build_patient_view(patient)),
        (ehr.SELECT, ehr.build_order_select(patient, ehr.CT)),
    ):
        _time_requests(path, partial(deployment.request, "clinician", "POST", path, json=call))
