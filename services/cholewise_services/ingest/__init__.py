"""Stores messages and assigns their observations to encounters. Only `intake` is specific to HL7."""
