"""The trust file: the accepted JWT issuers, their keys and their role mappings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from cholewise_model import yaml_io
from cholewise_model.errors import InvalidFileError
from cholewise_services.auth.roles import ROLES, Role
from cholewise_services.auth.signing_keys import KeySource, RemoteKeySource, parse_signing_keys

_BoundedText = Annotated[str, Meta(min_length=1, max_length=500)]
CALLBACK_PATH = "/console/callback"
LAUNCH_PATH = "/console/launch"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Issuer(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=40)]  # prefixes its users' names in the audit log
    issuer: _BoundedText
    jwks: dict[str, Any] | None = None
    jwks_file: _BoundedText | None = None
    jwks_url: _BoundedText | None = None


class OidcClient(Struct, frozen=True, forbid_unknown_fields=True):
    """The console's registration with an OIDC provider."""

    client_id: _BoundedText
    client_secret_file: _BoundedText | None = None
    scopes: _BoundedText = "openid profile"


class OidcProvider(Issuer, frozen=True, kw_only=True):
    """An OIDC provider."""

    audience: _BoundedText
    roles_claim: _BoundedText
    roles: Annotated[dict[str, str | tuple[str, ...]], Meta(min_length=1)]
    name_claim: _BoundedText = "sub"
    console: OidcClient | None = None

    def map_roles(self, value: str) -> frozenset[Role]:
        return frozenset(role for role in ROLES if role in _normalize_role_names(self.roles.get(value, ())))


class CdsClient(Issuer, frozen=True, kw_only=True):
    """A CDS Hooks client."""

    tenant: _BoundedText | None = None


class SmartServer(Issuer, frozen=True, kw_only=True):
    """An EHR that launches the console as a SMART on FHIR app. `issuer` and the keys are those of its ID tokens."""

    fhir_url: _BoundedText
    client_id: _BoundedText
    client_secret_file: _BoundedText | None = None
    scopes: _BoundedText = "launch openid fhirUser patient/Patient.read patient/Encounter.read"


@dataclass(frozen=True)
class SignInClient:
    """The console as an OAuth client of one provider."""

    provider: OidcProvider | SmartServer
    keys: KeySource
    discovery_url: str
    redirect_url: str
    client_id: str
    scopes: str
    client_secret: str | None = field(repr=False)


class _TrustFile(Struct, frozen=True, forbid_unknown_fields=True):
    public_url: str = ""
    oidc: tuple[OidcProvider, ...] = ()
    cds_clients: tuple[CdsClient, ...] = ()
    cds_origins: tuple[str, ...] = ()
    smart_launch: tuple[SmartServer, ...] = ()


class Trust(Struct, frozen=True):
    public_url: str = ""
    issuers: dict[str, tuple[OidcProvider | CdsClient, KeySource]] = {}
    cds_origins: tuple[str, ...] = ()
    sign_in_clients: dict[str, SignInClient] = {}  # by an OIDC provider's name or a SMART server's FHIR URL

    @property
    def launch_url(self) -> str | None:
        """The console's SMART launch URL, if some EHR may launch it."""
        has_server = any(isinstance(client.provider, SmartServer) for client in self.sign_in_clients.values())
        return self.public_url + LAUNCH_PATH if has_server else None


def load_trust(path: Path | None) -> Trust:
    """Load the trust file at `path`, or raise `InvalidFileError`. If `path` is None, no JWT is trusted."""
    if path is None:
        return Trust()
    text = yaml_io.read_text(path)
    try:
        sections = yaml_io.parse_mapping(text, "trust file")
        # omits commented-out sections
        nonempty_sections = {name: value for name, value in sections.items() if value != ""}
        return _build_trust(yaml_io.convert_value(nonempty_sections, _TrustFile, "Trust file"), path.parent)
    except InvalidFileError as error:
        raise InvalidFileError(f"{path}: {error}") from None


def _build_trust(file: _TrustFile, directory: Path) -> Trust:
    if file.cds_clients and not file.public_url:
        raise InvalidFileError("`cds_clients` needs `public_url`, the address by which the EHR calls this service.")
    if file.public_url and any(urlsplit(validate_url(file.public_url, "public_url"))[3:]):
        raise InvalidFileError("`public_url` must have no query or fragment.")
    origins = tuple(validate_url(origin, "cds_origins").rstrip("/").lower() for origin in file.cds_origins)
    if any(any(urlsplit(origin)[2:]) for origin in origins):
        raise InvalidFileError("`cds_origins` takes origins with no path, such as https://ehr.example.org.")
    for provider in file.oidc:
        if unknown := {name for names in provider.roles.values() for name in _normalize_role_names(names)}.difference(
            ROLES
        ):
            raise InvalidFileError(f"{provider.name}: `{min(unknown)}` is not one of the roles {', '.join(ROLES)}.")
    entries: tuple[OidcProvider | CdsClient, ...] = (*file.oidc, *file.cds_clients)
    if any(":" in entry.name or not entry.name.isprintable() for entry in (*entries, *file.smart_launch)):
        raise InvalidFileError("A `name` must be printable, with no colon.")
    # An issuer in both sections would let an EHR's JWT authenticate as an OIDC user.
    if not len(entries) == len({entry.issuer for entry in entries}) == len({entry.name for entry in entries}):
        raise InvalidFileError("Two entries have the same `issuer` or the same `name`.")
    public_url = file.public_url.rstrip("/")
    issuers = {entry.issuer: (entry, _create_key_source(entry, directory)) for entry in entries}
    clients = {}
    for provider in file.oidc:
        if provider.console:
            keys = issuers[provider.issuer][1]
            clients[provider.name] = _build_client(provider, provider.console, keys, public_url, directory)
    for server in file.smart_launch:
        if (url := server.fhir_url.rstrip("/")) in clients:
            raise InvalidFileError("Two `smart_launch` entries have the same `fhir_url`.")
        clients[url] = _build_client(server, server, _create_key_source(server, directory), public_url, directory)
    return Trust(public_url, issuers, origins, clients)


def _build_client(
    provider: OidcProvider | SmartServer,
    registration: OidcClient | SmartServer,
    keys: KeySource,
    public_url: str,
    directory: Path,
) -> SignInClient:
    if not public_url:
        raise InvalidFileError(f"{provider.name}: signing in needs `public_url`, the address at which users browse.")
    if "openid" not in registration.scopes.split():
        raise InvalidFileError(f"{provider.name}: `scopes` must include openid.")
    if isinstance(provider, SmartServer):
        discovery_url = validate_url(provider.fhir_url, "fhir_url").rstrip("/") + "/.well-known/smart-configuration"
    else:
        discovery_url = validate_url(provider.issuer, "issuer").rstrip("/") + "/.well-known/openid-configuration"
    secret_file = registration.client_secret_file
    secret = yaml_io.read_text(directory / secret_file).strip() if secret_file else None
    return SignInClient(
        provider, keys, discovery_url, public_url + CALLBACK_PATH, registration.client_id, registration.scopes, secret
    )


def _normalize_role_names(names: str | tuple[str, ...]) -> list[str]:
    return [name.lower() for name in ((names,) if isinstance(names, str) else names)]


def _create_key_source(entry: Issuer, directory: Path) -> KeySource:
    if [entry.jwks, entry.jwks_file, entry.jwks_url].count(None) != 2:
        raise InvalidFileError(f"{entry.name}: give exactly one of `jwks`, `jwks_file` and `jwks_url`.")
    if entry.jwks_url:
        return RemoteKeySource(validate_url(entry.jwks_url, "jwks_url"))
    try:
        jwks = msgspec.json.decode(yaml_io.read_text(directory / entry.jwks_file)) if entry.jwks_file else entry.jwks
        keys = parse_signing_keys(jwks)
    except (ValueError, RecursionError) as error:
        raise InvalidFileError(f"{entry.name}: {entry.jwks_file or '`jwks`'}: {error}.") from None
    return lambda _: keys


def validate_url(url: str, field_name: str) -> str:
    try:
        parts = urlsplit(url)
        secure = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        if secure and parts.hostname and parts.port != 0 and not parts.username and url.split() == [url]:
            return url
    except ValueError:
        pass
    raise InvalidFileError(f"`{field_name}` must be an https:// URL with no user name (or http:// on loopback).")
