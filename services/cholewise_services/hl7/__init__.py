"""HL7 v2: the ER7 encoding, the MLLP transport, acknowledgements and the mapping to observations."""
