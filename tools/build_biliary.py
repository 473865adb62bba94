"""Build the `biliary` model file from biliary_parameters.yaml: `python -m tools.build_biliary`."""

import itertools
import textwrap
from pathlib import Path

import msgspec
import numpy as np
import yaml

from cholewise_model import catalog, yaml_io
from cholewise_model.inference.conditions import find_condition
from cholewise_model.inference.network import Node, build_network

PARAMETERS_FILE = Path(__file__).with_name("biliary_parameters.yaml")
MODEL_FILE = yaml_io.DATA_DIRECTORY / "biliary.yaml"
ESTIMATE_WEIGHT = 0.1  # of a starting estimate in the fit, where each published frequency weighs 1
FIT_ITERATIONS = 200


def parse_row(text):
    """Return the probabilities and the source of a row such as `0.9 gallaher-2022`."""
    words = str(text).split()
    source = "assumed" if words[-1][0].isdigit() else words.pop()
    probabilities = [float(word) for word in words]
    return np.array([1 - probabilities[0], *probabilities] if len(words) == 1 else probabilities), source


def fit_row(estimate, likelihoods, frequencies):
    """Return the distribution near `estimate` under which `likelihoods @ distribution` approaches `frequencies`.

    This is expectation-maximization, with `estimate` as a Dirichlet prior.
    """
    row = estimate
    for _ in range(FIT_ITERATIONS):
        predicted = likelihoods @ row
        ratios = (frequencies / predicted) @ likelihoods + ((1 - frequencies) / (1 - predicted)) @ (1 - likelihoods)
        row = (row * ratios + ESTIMATE_WEIGHT * estimate) / (len(frequencies) + ESTIMATE_WEIGHT)
    return row


def fit_intermediate_rows(name, specifications, states):
    """Return the rows of node `name` by condition, each fitted to the published frequencies given for it."""
    specification = specifications[name]
    rows = {condition: parse_row(text) for condition, text in specification["rows"].items()}
    for condition, group in itertools.groupby(specification.get("frequencies", ()), lambda target: target["given"]):
        targets, likelihoods = list(group), []
        for target in targets:
            child_rows = specifications[target["finding"]]["rows"]
            first_abnormal = states[target["finding"]].index(target["from"]) if "from" in target else 1
            table = [parse_row(child_rows[find_condition(child_rows, {name: state})])[0] for state in states[name]]
            likelihoods.append(np.array(table)[:, first_abnormal:].sum(axis=1))
        frequencies = np.array([target["value"] for target in targets])
        sources = " and ".join(dict.fromkeys(target["source"] for target in targets))
        rows[condition] = fit_row(rows[condition][0], np.array(likelihoods), frequencies), f"fitted to {sources}"
    return rows


def build_cause_rows(causes, states):
    """Return a row of the primary cause for each age band, sex and state of the gallbladder."""
    rows = {}
    for (index, age), sex, removed in itertools.product(enumerate(states["age"]), states["sex"], (True, False)):
        weights = np.array(
            [
                cause["by_age"][index]
                * (cause.get("female", 1) if sex == "female" else 1)
                * (cause.get("without_gallbladder", 1) if removed else 1)
                for cause in causes.values()
            ]
        )
        rows[f"{age} {sex}{' gallbladder_absent' * removed}"] = weights / weights.sum(), ""
    return rows


def format_origin(sources):
    """Return a node's origin from `sources`, a mapping from each row's condition to its source."""
    conditions = {}
    for condition, source in sources.items():
        label = "otherwise" if condition == "default" else condition.replace(" ", " with ").replace("|", ", ")
        conditions.setdefault(source, []).append(label)
    if len(conditions) == 1:
        return next(iter(conditions))
    return "; ".join(f"{source} ({', '.join(labels)})" for source, labels in conditions.items())


def round_row(row):
    """Return `row` to four decimal places, still summing to 1."""
    if abs(row.sum() - 1) > 1e-9:
        raise ValueError(f"The row {row} sums to {row.sum()}, not 1.")
    rounded = row.round(4)
    rounded[rounded.argmax()] += 1 - rounded.sum()
    return tuple(rounded.round(4).tolist())


def build_node(name, specification, rows, sources, states):
    """Return node `name`, with the label, kind and unit of its catalog entry if it has one."""
    entry, parents = catalog.FINDINGS.get(name) or catalog.DISEASES.get(name), specification.get("parents", [])
    measure = entry and entry.measure
    if "edges" in specification:
        measure = msgspec.structs.replace(
            measure,
            edges=tuple(specification["edges"]),
            edge_belongs=specification.get("edge_belongs", "below"),
            upper_limit=entry.upper_limit if specification.get("relative") else None,
        )
    table = [
        round_row(rows[find_condition(rows, dict(zip(parents, combination, strict=True)))][0])
        for combination in itertools.product(*(states[parent] for parent in parents))
    ]
    origins = {condition: source.replace("~", "estimated from ") for condition, source in sources.items()}
    return Node(
        label=entry.label if entry else specification["label"],
        kind=entry.kind if entry else specification["kind"],
        examination=entry and entry.examination,
        states=states[name],
        measure=measure,
        parents=tuple(parents),
        origin=format_origin(origins),
        origins=origins,
        table=tuple(table),
    )


def build_model_text():
    """Return the text of the model file."""
    parameters = yaml.safe_load(PARAMETERS_FILE.read_text("utf-8"))
    causes, listed = parameters["causes"], parameters["nodes"]
    diseases = {
        name: listed.get(name) or {"parents": ["cause"], "rows": {name: "1 definition", "default": "0 definition"}}
        for name in catalog.DISEASES
        if name in listed or name in causes
    }
    specifications = {name: listed[name] for name in (*listed["cause"]["parents"], "cause")} | diseases | listed
    entries = {**catalog.FINDINGS, **catalog.DISEASES}
    states = {
        name: tuple(causes if name == "cause" else specification.get("states") or entries[name].states)
        for name, specification in specifications.items()
    }
    nodes = {}
    for name, specification in specifications.items():
        if name == "cause":
            rows = build_cause_rows(causes, states)
            sources = {cause: fields.get("source", "assumed") for cause, fields in causes.items()}
        else:
            rows = fit_intermediate_rows(name, specifications, states)
            sources = {condition: source for condition, (_, source) in rows.items()}
        nodes[name] = build_node(name, specification, rows, sources, states)
    header = [
        *textwrap.wrap(
            "Written by tools/build_biliary.py from tools/biliary_parameters.yaml. Each node's `origins` gives the "
            "source of each row, by the first condition that holds. `assumed` is a language model's estimate, where "
            "no published figure was found; `estimated from` is such an estimate guided by the source. "
            "The sources are:",
            118,
        ),
        *(f"  {key}: {citation}" for key, citation in parameters["sources"].items()),
    ]
    network = build_network("biliary", parameters["version"], nodes, parameters["description"])
    return "".join(f"# {line}\n" for line in header) + network.text


if __name__ == "__main__":
    MODEL_FILE.write_text(build_model_text(), "utf-8")
