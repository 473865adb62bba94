"""The actions that a card can suggest: a draft order under the hospital's own code, or the removal of a draft."""

from typing import Any

from msgspec import Struct

from cholewise_model.catalog import ACTIONS
from cholewise_model.formatting import lowercase_label
from cholewise_model.guidelines.labels import CARE_LABELS
from cholewise_services.cds_hooks.requests import DraftOrder
from cholewise_services.cds_hooks.responses import CardAction
from cholewise_services.fhir import terms
from cholewise_services.terminology.site_file import OrderCode

# Epic's examples give a ServiceRequest a category from this system.
_CATEGORY_SYSTEM = "http://terminology.hl7.org/CodeSystem/medicationrequest-category"
_CARE_LABELS = {str(action): label for action, label in CARE_LABELS.items()}


class OrderFactory(Struct, frozen=True):
    patient_id: str
    encounter_id: str | None  # the EHR's id, if the encounter was matched through it
    site_codes: dict[str, OrderCode]

    def build_order(self, name: str) -> CardAction | None:
        """Return the action that drafts the order `name`, or None if it has neither a site nor a standard code."""
        code = self.site_codes.get(name) or terms.ORDERS.get(name)
        if code is None:
            return None
        label = terms.get_action_label(name) if name in ACTIONS else _CARE_LABELS.get(name) or terms.get_label(name)
        category = "outpatient" if name == "delayed_cholecystectomy" else "inpatient"
        order: dict[str, Any] = {
            "resourceType": "ServiceRequest",
            "status": "draft",
            "intent": "proposal",
            "category": [{"coding": [{"system": _CATEGORY_SYSTEM, "code": category}]}],
            "code": {"coding": [{"system": code.system, "code": code.code}], "text": label},
            "subject": {"reference": f"Patient/{self.patient_id}"},
            "reasonCode": [{"text": "Suspected gallbladder or bile duct disease"}],
        }
        if self.encounter_id:
            order["encounter"] = {"reference": f"Encounter/{self.encounter_id}"}
        return CardAction("create", label if name in _CARE_LABELS else f"Order {lowercase_label(label)}", order)


def build_removal(draft: DraftOrder) -> CardAction:
    return CardAction("delete", f"Remove the {terms.format_action(draft.action)} order", resource_id=draft.reference)
