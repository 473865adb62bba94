"""External, cross- and temporal validation of a model on a table of cases (Tan 2016, section 5.3.1)."""

from contextlib import suppress
from datetime import date

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cholewise_model.errors import CholewiseError, InvalidFindingError
from cholewise_model.evaluation.performance import DEFAULT_THRESHOLD, evaluate_diagnoses, label_age_bands
from cholewise_model.evaluation.results import Evaluation
from cholewise_model.evidence.findings import list_findings
from cholewise_model.inference.engine import UNKNOWN, Floats, States, compile_network
from cholewise_model.inference.network import Network
from cholewise_model.learning.parameters import learn_parameters, was_trained_on
from cholewise_model.recommendation import ModelId
from cholewise_model.tabular.case_table import CaseTable

MAX_FOLDS = 20
MAX_MONTHS = 36  # a longer table is broken down by year
_KEPT_PRIORS = " Its priors were not changed."
Indices = NDArray[np.intp]


def validate_externally(
    network: Network, table: CaseTable, *, against: Network | None = None, threshold: float = DEFAULT_THRESHOLD
) -> Evaluation:
    """Score every case of `table` with `network` unchanged."""
    all_cases = np.arange(len(table.rows))
    risks = predict_risks(network, table, table.encode_states(network), all_cases)
    design = "apparent performance" if was_trained_on(network, table) else "external validation"
    method = "The model, unchanged, scored each case from its findings alone."
    return _build_evaluation(design, method, network, table, all_cases, risks, against, threshold)


def cross_validate(
    network: Network,
    table: CaseTable,
    folds: int,
    *,
    against: Network | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    seed: int = 0,
    keep_priors: bool = False,
) -> Evaluation:
    """Score each of `folds` stratified folds with a model learned from the other folds."""
    all_cases = np.arange(len(table.rows))
    if not 2 <= folds <= min(MAX_FOLDS, len(all_cases)):
        raise CholewiseError(f"Give from 2 to {MAX_FOLDS} folds, and no more than there are cases.")
    states, censored = table.encode_states(network), table.encode_censored(network)
    # Assigning folds round-robin in order of diagnosis stratifies the rare diagnoses.
    diagnoses = states[:, _get_disease_columns(network)].T
    by_prevalence = diagnoses[np.argsort(-(diagnoses == 1).sum(axis=1), kind="stable")]
    order = np.lexsort([np.random.default_rng(seed).random(len(states)), *by_prevalence])
    risks = np.empty((len(states), len(network.diseases)))
    for fold in range(folds):
        held_out = order[fold::folds]
        training = np.delete(all_cases, held_out)
        fit = learn_parameters(network, states[training], censored=censored[training], keep_priors=keep_priors)
        risks[held_out] = predict_risks(fit.network, table, states, held_out)
    method = (
        f"The cases were dealt into {folds} folds. Each fold was scored from its findings alone, by the model after "
        "it had learned from the other folds."
    ) + _KEPT_PRIORS * keep_priors
    return _build_evaluation("cross-validation", method, network, table, all_cases, risks, against, threshold)


def validate_temporally(
    network: Network,
    table: CaseTable,
    split_at: date,
    *,
    against: Network | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    keep_priors: bool = False,
) -> Evaluation:
    """Learn from the cases before `split_at`, and score the remaining cases."""
    if table.dates is None:
        raise CholewiseError("Temporal validation needs a column named date in the table of cases.")
    earlier = np.flatnonzero([day is not None and day < split_at for day in table.dates])
    later = np.flatnonzero([day is not None and day >= split_at for day in table.dates])
    if not len(earlier) or not len(later):
        raise CholewiseError(
            f"Choose a date with cases on both sides: {len(earlier):,} are before {split_at}, {len(later):,} from it."
        )
    states, censored = table.encode_states(network), table.encode_censored(network)
    fit = learn_parameters(network, states[earlier], censored=censored[earlier], keep_priors=keep_priors)
    risks = predict_risks(fit.network, table, states, later)
    method = (
        f"The model learned from the {len(earlier):,} cases before {split_at}, then scored the {len(later):,} from "
        "that day on, from their findings alone."
    ) + _KEPT_PRIORS * keep_priors
    if undated := table.dates.count(None):
        method += f" Cases left out for having no date: {undated:,}."
    return _build_evaluation("temporal validation", method, network, table, later, risks, against, threshold)


def predict_risks(network: Network, table: CaseTable, states: States, cases: Indices) -> Floats:
    """Return probabilities as [case, disease], with all diagnoses masked. Impossible findings give NaN."""
    engine, findings = compile_network(network), states[cases]
    observable = {finding.name for finding in list_findings(network)} & network.nodes.keys()
    findings[:, [name not in observable for name in network.nodes]] = UNKNOWN
    risks = engine.posteriors(findings)
    columns = {name: column for name, column in table.values.items() if name in observable}
    is_uncertain = np.isin(cases, table.find_probable_cases()) | table.encode_censored(network)[cases].any(axis=1)
    for index in np.flatnonzero(is_uncertain):
        case_findings = {name: value for name, column in columns.items() if (value := column[cases[index]]) is not None}
        risks[index] = np.nan
        with suppress(InvalidFindingError):
            risks[index] = list(engine.probabilities(case_findings).values())
    return risks


def _get_disease_columns(network: Network) -> list[int]:
    return [index for index, node in enumerate(network.nodes.values()) if node.kind == "disease"]


def _build_evaluation(
    design: str,
    method: str,
    network: Network,
    table: CaseTable,
    cases: Indices,
    risks: Floats,
    against: Network | None,
    threshold: float,
) -> Evaluation:
    known = table.encode_states(network)[cases][:, _get_disease_columns(network)]
    others = None
    if against:
        other_risks = predict_risks(against, table, table.encode_states(against), cases)
        others = dict(zip(against.diseases, other_risks.T, strict=True))
        method += " The other model scored the same cases, unchanged."
    subgroups = {name: np.asarray(labels, dtype=object)[cases] for name, labels in _label_subgroups(table).items()}
    statements = table.statements
    for model in (network, against):
        if model and was_trained_on(model, table):
            statements.append(f"{model.name} {model.version} learned from this very table, so the figures flatter it.")
    if network.cause in table.values:
        statements.append(
            "A primary cause leaves open the diseases that can accompany it, so a case has no outcome for those "
            "unless their own columns give one."
        )
    if children := int(np.sum(subgroups.get("age", []) == label_age_bands(0).item())):
        statements.append(f"Cases under 18, for whom the service withholds advice, are included: {children:,}.")
    if impossible := int(np.isnan(risks[:, 0]).sum()):
        statements.append(f"Cases left out because the model gives their findings no probability: {impossible:,}.")
    return Evaluation(
        design=design,
        method=method,
        model=ModelId(network.name, network.version, network.sha256),
        against=ModelId(against.name, against.version, against.sha256) if against else None,
        simulated=table.simulated,
        cases=len(cases),
        statements=statements,
        diagnoses=evaluate_diagnoses(
            dict(zip(network.diseases, risks.T, strict=True)),
            dict(zip(network.diseases, np.where(known == UNKNOWN, np.nan, known).T, strict=True)),
            subgroups=subgroups,
            against=others,
            threshold=threshold,
        ),
    )


def _label_subgroups(table: CaseTable) -> dict[str, ArrayLike]:
    labels: dict[str, ArrayLike] = {}
    if ages := table.values.get("age"):
        bands = label_age_bands([age if isinstance(age, float) else np.nan for age in ages])
        states = [age.replace("_", " ") if isinstance(age, str) else "" for age in ages]
        labels["age"] = np.where(bands == "", states, bands)
    months = [day.isoformat()[:7] if day else "" for day in table.dates or ()]
    if len(set(months)) > MAX_MONTHS:
        labels["year"], months = [month[:4] for month in months], []
    for name, column in (("sex", table.values.get("sex")), ("site", table.sites), ("month", months)):
        if column:
            labels[name] = np.array(column, dtype=object)
    return labels
