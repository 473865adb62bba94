"""Maps the segments of an HL7 v2 message to observations."""
