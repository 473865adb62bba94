# An example site file for a fictitious hospital. Every section is optional; docs/site-file.md describes them.
time_zone: America/Chicago
test_traffic: ignore

senders:
  - application: OLDLAB
    charset: cp1252
  - application: MONITORS
    ack: enhanced

codes:
  - code: "0123"
    system: OLDLAB
    means: wbc
    unit: 10*9/L
  - code: FLO-6
    means: temperature
  - code: IMG1204
    means: ultrasound
  - code: CC-17
    means: abdominal_pain

ignore:
  - FLO-8
  - FLO-9

units:
  tsd/mcl: 10*3/uL

answers:
  JA: present
  NEIN: absent

enrollment:
  everyone: false
  phrases:
    - sore tummy

authorities:
  GENERAL:
    - GENERAL-LAB
    - 2.999.1

fhir_systems:
  urn:oid:2.999.1: GENERAL

orders:
  hida: NM_HEPATOBILIARY
  surgical_review:
    code: CONSULT-SURGERY
    system: urn:oid:2.999.2
