# An example trust file for a fictitious hospital. Every section is optional; docs/sign-in.md describes them.
public_url: https://cholewise.hospital.example

oidc:
  - name: staff
    issuer: https://login.hospital.example/realms/staff
    audience: cholewise
    jwks_url: https://login.hospital.example/realms/staff/protocol/openid-connect/certs
    name_claim: preferred_username
    roles_claim: realm_access.roles
    roles:
      emergency-physicians: clinician
      quality-office: auditor
      interface-team: [admin, ehr]
    console:
      client_id: cholewise-console  # add client_secret_file for a confidential client

cds_clients:
  - name: EHR
    issuer: https://ehr.hospital.example
    jwks_url: https://ehr.hospital.example/.well-known/jwks.json  # or jwks_file: ehr-keys.json

smart_launch:
  - name: EHR
    fhir_url: https://ehr.hospital.example/api/FHIR/R4
    issuer: https://ehr.hospital.example/oauth2
    jwks_url: https://ehr.hospital.example/oauth2/keys
    client_id: cholewise-app
