// Every page works without this script. It shows local times, saves forms in place and keeps pages up to date.
// Only elements marked data-live are ever replaced, and their unsaved input is preserved.
"use strict";

const POLL_MS = 3000;
const CLICK_GUARD_MS = 600; // clicks are ignored this long after a refresh, because their target may have been replaced
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const getById = (id) => document.getElementById(id);
const main = document.querySelector("main");
const toggledIds = new Set(); // of the sections that the user has opened or closed
let userActive = false;
let latestRequestId = 0; // responses to earlier page requests are discarded
let pendingSubmits = 0;
let clickGuardUntil = 0;
let pollTimer;

function localizeTimes() {
  const today = new Date();
  for (const element of queryAll("time")) {
    const timestamp = new Date(element.dateTime);
    const year = timestamp.getFullYear() === today.getFullYear() ? undefined : "numeric";
    const day = timestamp.toDateString() === today.toDateString() ? {} : { day: "numeric", month: "short", year };
    element.textContent = timestamp.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
    element.title = timestamp.toString();
  }
}

const getStateProperty = (control) => (control.matches("[type=radio], [type=checkbox]") ? "checked" : "value");

function isEdited(control) {
  if (control.options) return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
  return getStateProperty(control) === "checked" ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

const listControls = (root) => queryAll("input:not([type=hidden]), select, textarea", root);
const listEditedControls = (root) => listControls(root).filter(isEdited);
const isTyping = (region) => region.contains(document.activeElement) && document.activeElement.matches("[type=text], textarea, select");
const isBusy = (region) => listEditedControls(region).length > 0 || isTyping(region);

function revealElement(element) {
  for (let details = element.closest("details"); details; details = details.parentElement.closest("details")) details.open = true;
}

// Swap `region` for `replacement`, and carry over its `unsaved` controls and the sections that the user toggled.
function replaceRegion(region, replacement, unsaved, submittedForm) {
  region.replaceWith(replacement);
  for (const details of queryAll("details[id]", region)) {
    const isKept = details.open ? !(submittedForm && details === submittedForm.parentElement) : toggledIds.has(details.id);
    if (isKept && getById(details.id)) getById(details.id).open = details.open;
  }
  for (const control of unsaved) {
    const successor = getById(control.id);
    if (!successor) continue;
    successor[getStateProperty(control)] = control[getStateProperty(control)];
    revealElement(successor);
    const [field, newField] = [control, successor].map((element) => element.closest("[data-version]"));
    const isChanged = field && (field.classList.contains("changed") || field.dataset.version !== newField.dataset.version);
    if (isChanged && control.form !== submittedForm) newField.classList.add("changed");
  }
}

// Replace the live regions with those of `page`. `submittedValues` maps each control of `submittedForm` to its value
// at submission, so that later input is preserved.
function applyPage(page, submittedForm = null, submittedValues = new Map()) {
  const getCsrfToken = (root) => root.querySelector("#sign-out [name=csrf]").value;
  if (getCsrfToken(page) !== getCsrfToken(document)) return location.reload(); // another tab has started a new session
  const getPatientHash = (root) => root.querySelector("[name=patient]")?.value;
  const isSamePatient = getPatientHash(page) === getPatientHash(document); // input never moves to another patient
  const { id: focusedId, selectionStart, selectionEnd } = document.activeElement;
  const isUnsaved = (control) => (submittedValues.has(control) ? submittedValues.get(control) !== control[getStateProperty(control)] : isEdited(control));
  for (const region of queryAll("[data-live]")) {
    const replacement = page.getElementById(region.id);
    const keepsInput = "deferUpdate" in region.dataset || "keepInput" in region.dataset;
    if (!replacement || (!keepsInput && isBusy(region) && !region.contains(submittedForm))) continue;
    replaceRegion(region, replacement, isSamePatient ? listControls(region).filter(isUnsaved) : [], submittedForm);
  }
  const focused = focusedId ? getById(focusedId) : null;
  if (focused?.matches("input, select, textarea") && !submittedForm) revealElement(focused);
  focused?.focus({ preventScroll: true });
  if (typeof selectionStart === "number") focused?.setSelectionRange(selectionStart, selectionEnd);
  main.dataset.etag = page.querySelector("main").dataset.etag;
  setBodyClass("stale", false);
  markUnsaved();
  localizeTimes();
}

function setBodyClass(name, enabled) {
  document.body.classList.toggle(name, enabled);
}

async function sendRequest(url, options = {}) {
  const headers = { "X-Console": userActive ? "attended" : "unattended" };
  userActive = false;
  const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(30000) });
  if (response.status === 401) {
    removeEventListener("beforeunload", confirmUnload); // a prompt would leave patient data on an unattended screen
    location.replace(`/console/sign-in?then=${encodeURIComponent(location.pathname)}`);
  }
  return response;
}

const parsePage = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

async function refreshPage() {
  const requestId = ++latestRequestId;
  const response = await sendRequest(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = await parsePage(response);
  if (requestId !== latestRequestId) return;
  applyPage(page);
  clickGuardUntil = performance.now() + CLICK_GUARD_MS;
  getById("announcer").textContent = main.dataset.announce ?? "";
}

// Fetching a page records its advice as served. A hidden tab does not poll, and a busy one fetches only the ETag.
async function pollServer() {
  try {
    if (!document.hidden && !pendingSubmits) {
      const requestId = latestRequestId;
      const response = await sendRequest(main.dataset.poll ?? "/console/session");
      if (!response.ok) throw new Error(response.statusText);
      const changed = (await response.text()) !== main.dataset.etag && "poll" in main.dataset && requestId === latestRequestId;
      if (changed && queryAll("[data-defer-update]").some(isBusy)) setBodyClass("stale", true);
      else if (changed || "alwaysRefresh" in main.dataset) await refreshPage();
      setBodyClass("offline", false);
    }
  } catch {
    setBodyClass("offline", true);
  }
  schedulePoll(POLL_MS);
}

function schedulePoll(milliseconds) {
  clearTimeout(pollTimer);
  if (getById("sign-out")) pollTimer = setTimeout(pollServer, milliseconds);
}

async function submitForm(form, submitter) {
  const requestId = ++latestRequestId;
  const body = new URLSearchParams(new FormData(form, submitter));
  const submittedValues = new Map(listControls(form).map((control) => [control, control[getStateProperty(control)]]));
  let errorText = "";
  pendingSubmits++;
  form.ariaBusy = "true";
  try {
    const response = await sendRequest(form.getAttribute("action"), { method: "POST", body });
    const page = await parsePage(response);
    if (!response.ok) errorText = page.getElementById("problem").textContent;
    else if (requestId === latestRequestId) applyPage(page, form, submittedValues);
    else if (!("auto" in form.dataset)) form.reset();
    // A conflict means that the page is out of date. Show the current values beside the unsaved input.
    if (response.status === 409 && form.id) await refreshPage().catch(() => setBodyClass("offline", true));
  } catch {
    errorText = "The service did not answer, so this may not have been saved. Try again.";
  }
  pendingSubmits--;
  form.ariaBusy = "false";
  const problem = (form.id ? getById(form.id) : form).querySelector(".problem");
  problem.textContent = errorText;
  if ("auto" in form.dataset && requestId === latestRequestId) setBodyClass("unanswered", Boolean(errorText));
  if (errorText) problem.scrollIntoView({ block: "nearest" });
  else getById("announcer").textContent = form.dataset.inPlace;
  if (!errorText && "scrollTop" in form.dataset) scrollTo(0, 0); // new warnings appear at the top
}

function confirmUnload(event) {
  if (document.querySelector("[data-unsaved=true]")) event.preventDefault();
}

function markUnsaved() {
  for (const form of queryAll("form[data-unsaved]")) form.dataset.unsaved = listEditedControls(form).length > 0;
}

document.addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  if (summary) toggledIds.add(summary.parentElement.id);
  if (performance.now() < clickGuardUntil && event.target.closest("[data-click-guard] a, [data-click-guard] button")) event.preventDefault();
});
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!("inPlace" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy !== "true") submitForm(form, event.submitter);
});
document.addEventListener("change", ({ target }) => "auto" in (target.form?.dataset ?? {}) && submitForm(target.form));
document.addEventListener("visibilitychange", () => schedulePoll(0));
document.addEventListener("input", markUnsaved);
document.addEventListener("reset", ({ target }) => {
  for (const field of queryAll(".changed", target)) field.classList.remove("changed");
  setTimeout(markUnsaved);
});
for (const eventType of ["keydown", "pointerdown", "wheel"]) addEventListener(eventType, () => (userActive = true), { passive: true });
addEventListener("beforeunload", confirmUnload);
getById("show-update")?.addEventListener("click", () => refreshPage().catch(() => setBodyClass("offline", true)));

getById("time_zone")?.setAttribute("value", Intl.DateTimeFormat().resolvedOptions().timeZone); // a report uses the days that pages show
localizeTimes();
schedulePoll(POLL_MS);
