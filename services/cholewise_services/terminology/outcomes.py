"""Derives the diseases that a list of final diagnoses shows to be present or absent."""

from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.icd10 import list_lineage
from cholewise_services.terminology.vocabulary import DISEASES, load_table

_UNDETERMINED = {
    disease: frozenset(codes.replace(".", "").split()) for disease, codes in load_table("outcomes").items()
}


def resolve_diseases(concepts: list[Concept]) -> dict[str, bool]:
    """Return whether each disease is present. A disease that `concepts` leave undetermined is omitted."""
    present = {name for concept in concepts for name in concept.names if name in DISEASES}
    # Stones without acute cholecystitis are coded alike whether they caused the pain or are incidental.
    is_colic_stated = any(concept.names == ("biliary_colic",) for concept in concepts)
    if not is_colic_stated and present - {"gallstones", "biliary_colic"}:
        present.discard("biliary_colic")
    if not all(concept.names or concept.ignored or concept.other_diagnosis for concept in concepts):
        return {disease: True for disease in DISEASES if disease in present}  # an unknown code may be any disease
    codes = {code for concept in concepts for code in list_lineage(concept.code)}
    return {
        disease: disease in present
        for disease in DISEASES
        if disease in present or codes.isdisjoint(_UNDETERMINED.get(disease, ()))
    }
