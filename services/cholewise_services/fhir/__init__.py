"""FHIR R4 resources, and the codes and text that they share with CDS Hooks cards."""
