"""The pipeline from a case to a recommendation: evidence, posterior, influence diagram, rules and explanation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import batched

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.catalog import Step, Treatment
from cholewise_model.catalog.roles import ACTION_ROLES, DISEASE_ROLES, get_finding_role
from cholewise_model.decision.diagram import Diagram, Solution, Stage
from cholewise_model.decision.policy import Policy, load_policy
from cholewise_model.decision.tree import Branch, build_tree
from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.case import Case, Finding
from cholewise_model.evidence.findings import get_definition, get_definitions
from cholewise_model.evidence.values import Evidence, resolve_value
from cholewise_model.guidelines.alerts import add_surgical_review, build_plan_alerts, build_unread_alerts
from cholewise_model.guidelines.assessment import Assessment, assess_findings
from cholewise_model.guidelines.estimates import summarize_probabilities
from cholewise_model.guidelines.features import ClinicalFeatures, FeatureExtractor, get_withholding_reason
from cholewise_model.guidelines.outdated_imaging import find_outdated_imaging
from cholewise_model.guidelines.requests import list_requests
from cholewise_model.guidelines.rules import choose_plan
from cholewise_model.guidelines.triage import list_milder_evidence, triage_patient
from cholewise_model.guidelines.version import RULES_VERSION
from cholewise_model.inference.engine import Posterior, compile_network
from cholewise_model.inference.network import DEFAULT_MODEL, Network, load_network
from cholewise_model.inference.priors import apply_priors
from cholewise_model.network_outputs import DEFAULT_CACHE_SIZE, NetworkEvaluator, NetworkOutputs, NetworkQuery
from cholewise_model.recommendation import ModelId, Recommendation

_ABSENT = Evidence("absent", "absent")
_BATCH_SIZE = 32  # larger batches are no faster


class _PreparedCase(Struct, frozen=True, gc=False):
    """What follows from a case without inference."""

    case: Case
    evidence: dict[str, Evidence]
    network_evidence: dict[str, Evidence]
    patient: ClinicalFeatures
    query: NetworkQuery


class Advisor:
    """A compiled network and policy. It is thread-safe and slow to build, so reuse it.

    `network` is the network as given; `engine.network` has the policy's priors applied. The network's outputs are
    cached for the last `cache_size` combinations of findings' states, which never changes the advice.
    """

    def __init__(
        self, network: Network | None = None, policy: Policy | None = None, *, cache_size: int = DEFAULT_CACHE_SIZE
    ) -> None:
        self.network, self.policy = network or load_network(DEFAULT_MODEL), policy or load_policy()
        parameters = self.policy.parameters
        self._extractor = FeatureExtractor(self.network, parameters.cutoffs)
        prevalences = {name: prior.value for name, prior in parameters.priors.items()}
        self.engine = compile_network(apply_priors(self.network, prevalences))
        self.diagram = Diagram(self.engine, self.policy)
        self._evaluator = NetworkEvaluator(self.diagram, cache_size)
        self.ranking = self._evaluator.ranking
        self.model_id = ModelId(self.network.name, self.network.version, self.network.sha256)
        self._definitions = get_definitions(self.network)
        self._has_causes = bool(self.network.cause)

    def recommend(self, case: Case) -> Recommendation:
        """Return the advice for `case`; equal cases give identical bytes.

        An invalid finding raises InvalidFindingError, or gives `withheld` advice if `case.real` is true.
        """
        return self._recommend_batch([case])[0]

    def recommend_many(self, cases: Iterable[Case]) -> list[Recommendation]:
        """Return what `recommend` gives for each of `cases`, in less time."""
        batches = batched(cases, _BATCH_SIZE, strict=False)
        return [advice for batch in batches for advice in self._recommend_batch(batch)]

    def compute_probabilities(self, case: Case) -> dict[str, float]:
        """Return the probabilities that `recommend` gives for `case`, even if the rules would withhold them."""
        return self.engine.marginalize_diseases(self._compute_posterior(self._prepare_case(case)).joint)

    def solve(self, case: Case) -> Solution:
        """Return the influence diagram's unrounded solution for `case`, before the rules apply."""
        return self._evaluator.solve_query(self._prepare_case(case).query)[1]

    def choose_actions(self, case: Case) -> tuple[Step, Treatment]:
        """Return `recommend`'s step and treatment for `case` in less time, even if the rules would withhold them."""
        prepared = self._prepare_case(case)
        plan = choose_plan(prepared.patient, *self._evaluator.solve_query(prepared.query), self.diagram)
        return plan.next_step.action, plan.treatment.action

    def tree(self, case: Case) -> Branch:
        """Return the solution for `case` as a decision tree. In pregnancy, omit irradiating examinations."""
        prepared = self._prepare_case(case)
        stage = prepared.query.stage
        excluded = ACTION_ROLES["irradiating"] if prepared.patient.pregnancy.pregnant else ()
        stage = replace(stage, remaining=tuple(test for test in stage.remaining if test not in excluded))
        return build_tree(self.diagram, self.diagram.marginalize_posterior(self._compute_posterior(prepared)), stage)

    def build_action_selector(self, case: Case) -> Callable[[Posterior, Diagram], tuple[Step, Treatment]]:
        """Return a function that chooses the step and treatment for `case` from another posterior or diagram."""
        prepared, cutoffs = self._prepare_case(case), self.policy.parameters.cutoffs

        def select_actions(posterior: Posterior, diagram: Diagram) -> tuple[Step, Treatment]:
            estimates = summarize_probabilities(self.engine.marginalize_diseases(posterior.joint), cutoffs)
            solution = diagram.solve(diagram.marginalize_posterior(posterior), prepared.query.stage)
            plan = choose_plan(prepared.patient, estimates, solution, diagram)
            return plan.next_step.action, plan.treatment.action

        return select_actions

    def get_network_evidence(self, case: Case) -> dict[str, Evidence]:
        """Return the evidence that the network receives for `case`."""
        return self._prepare_case(case).network_evidence

    def case(self, findings: Mapping[str, object]) -> Case:
        """Build a what-if case from user-supplied `findings`. A value of None means unknown."""
        resolved = {}
        for name, value in findings.items():
            definition = get_definition(self.network, name)
            if value is not None:
                resolved[name] = Finding(resolve_value(definition, name, value)[1])
        return Case(resolved)

    def _recommend_batch(self, cases: Sequence[Case]) -> list[Recommendation]:
        try:
            items = [self._prepare_or_withhold(case) for case in cases]
            outputs = self._evaluator.get_outputs([item.query for item in items if isinstance(item, _PreparedCase)])
        except InvalidFindingError as error:
            if len(cases) > 1:
                return [self.recommend(case) for case in cases]
            (case,) = cases
            if not case.real:
                raise
            return [_withhold_advice(str(error), self._assess_findings(case, self._resolve_evidence(case)[0]), case)]
        return [
            self._build_advice(item, outputs[item.query]) if isinstance(item, _PreparedCase) else item for item in items
        ]

    def _prepare_or_withhold(self, case: Case) -> _PreparedCase | Recommendation:
        prepared = self._prepare_case(case)
        assessment = prepared.patient.assessment
        reason = get_withholding_reason(assessment.readings, case.real)
        return _withhold_advice(reason, assessment, case) if reason else prepared

    def _build_advice(self, prepared: _PreparedCase, outputs: NetworkOutputs) -> Recommendation:
        case, evidence, assessment = prepared.case, prepared.evidence, prepared.patient.assessment
        patient, estimates, differential = prepared.patient, outputs.estimates, outputs.differential
        plan = choose_plan(patient, estimates, outputs.solution, self.diagram)
        milder_differentials = (
            self._evaluator.get_differential(self.engine.select_states(milder))
            for milder in list_milder_evidence(prepared.network_evidence, self.network.nodes)
        )
        if assessment.drainage_timing and plan.indications.ercp != "cholangitis":
            assessment = replace(assessment, drainage_deferred=True)
        triage = triage_patient(assessment, differential, outputs.probabilities, milder_differentials)
        requests = list_requests(patient, estimates, plan, triage.urgency == "routine")
        questions, labs = self._evaluator.questions.rank_requests(evidence, outputs.predictions, requests)
        treated = plan.treatment.action != "observe" and plan.treatment.chosen_by != "biliary_colic"
        diagnosed = self._has_causes and triage.urgency != "routine" and estimates.work_up > 0.5
        return Recommendation(
            status="ready",
            reason=None,
            model=self.model_id,
            policy_sha256=self.policy.sha256,
            rules_version=RULES_VERSION,
            evidence=evidence,
            urgency=triage.urgency,
            urgency_reason=triage.reason,
            probabilities=dict(outputs.probabilities),  # a copy, since the caller may change it
            differential=differential,
            informativeness=outputs.informativeness,
            warnings=(
                *triage.warnings,
                *build_plan_alerts(patient, estimates, plan),
                *build_unread_alerts(case.unread),
            ),
            scores=assessment.scores,
            care=add_surgical_review(triage.care, patient, plan),
            next_step=replace(plan.next_step, ask=questions, labs=labs),
            treatment=plan.treatment,
            explanation=self._evaluator.explainer.build_explanation(
                evidence, outputs.ratios, differential, estimates, treated or diagnosed, case.conflicts
            ),
        )

    def _resolve_evidence(self, case: Case) -> tuple[dict[str, Evidence], InvalidFindingError | None]:
        """Return the valid findings of `case` in network order, and the error of an invalid one."""
        evidence, error = {}, None
        findings = case.findings
        names = list(filter(findings.__contains__, self._definitions))
        if len(names) < len(findings):
            names += sorted(findings.keys() - self._definitions.keys())
        for name in names:
            finding = findings[name]
            try:
                definition = self._definitions.get(name) or get_definition(self.network, name)
                state, value = resolve_value(definition, name, finding.value, finding.upper_limit)
            except InvalidFindingError as invalid:
                error = error or invalid
                continue
            evidence[name] = Evidence(
                state,
                value,
                finding.source,
                finding.text,
                finding.observed_at,
                finding.lower_limit,
                finding.upper_limit,
                finding.previous,
            )
        return evidence, error

    def _assess_findings(self, case: Case, evidence: Mapping[str, Evidence]) -> Assessment:
        return assess_findings(evidence, self.policy.parameters.cutoffs, "ercp" in case.treatments_done)

    def _prepare_case(self, case: Case) -> _PreparedCase:
        """Raise InvalidFindingError if a finding of `case` is invalid."""
        evidence, error = self._resolve_evidence(case)
        if error:
            raise error
        assessment = self._assess_findings(case, evidence)
        outdated = find_outdated_imaging(evidence, assessment)
        network_evidence = self._select_network_evidence(evidence, assessment, outdated)
        observed = self.engine.select_states(network_evidence)
        patient = self._extractor.extract_features(case, evidence, assessment, observed.names, outdated)
        impossible = () if patient.has_gallbladder else ACTION_ROLES["gallbladder"]
        remaining = tuple([test for test in self.diagram.tests if test not in patient.done and test not in impossible])
        duct_disease_seen = patient.duct_dilated or patient.duct_stone
        stage = Stage(remaining, patient.supported, patient.stones_seen, duct_disease_seen, patient.has_gallbladder)
        return _PreparedCase(case, evidence, network_evidence, patient, NetworkQuery(observed, stage, patient.done))

    def _select_network_evidence(
        self, evidence: dict[str, Evidence], assessment: Assessment, outdated: list[str]
    ) -> dict[str, Evidence]:
        """Return `evidence` without outdated imaging, and with what follows from an absent gallbladder."""
        if outdated and self._has_causes:  # a network of the paper's kind keeps its exact probabilities
            expired = {name for name in outdated if get_finding_role(name) != "gallbladder_stones"}
            evidence = {name: item for name, item in evidence.items() if name not in expired}
        if assessment.readings.is_present("gallbladder_absent") and "gallbladder_absent" not in self.network.nodes:
            evidence = dict.fromkeys(DISEASE_ROLES["gallbladder"], _ABSENT) | evidence
        return evidence

    def _compute_posterior(self, prepared: _PreparedCase) -> Posterior:
        return self.engine.combine_factors(self.engine.build_factors(prepared.query.observed))


def _withhold_advice(reason: str, assessment: Assessment, case: Case) -> Recommendation:
    """Return advice without probabilities or actions, but with everything that follows from the findings alone."""
    triage = triage_patient(assessment)
    return Recommendation(
        "withheld",
        reason,
        rules_version=RULES_VERSION,
        urgency=triage.urgency,
        urgency_reason=triage.reason,
        warnings=(*triage.warnings, *build_unread_alerts(case.unread)),
        scores=assessment.scores or None,
        care=triage.care or None,
    )


_get_advisor = lru_cache(maxsize=8)(Advisor)


def assess(
    findings: Mapping[str, object], network: Network | None = None, policy: Policy | None = None
) -> Recommendation:
    """Return what-if advice, as in `assess({"age": 41, "sex": "female", "wbc": 12.6})`."""
    advisor = _get_advisor(network, policy)
    return advisor.recommend(advisor.case(findings))
