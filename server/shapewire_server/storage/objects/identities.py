"""Refuses settings that name an identity which obstore would pass over.

A cloud's own tools read more variables and files than obstore does. Where obstore finds none that
it knows, it signs as the machine, which may have other rights, or see another account's data.
"""

from __future__ import annotations

import configparser
import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from shapewire._errors import FailedPreconditionError, quote

_Variables: TypeAlias = Mapping[str, str]

_EXPORT_PROFILE = 'run eval "$(aws configure export-credentials --format env)"'
_PROFILE_IDENTITY_KEYS = (
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_",
    "web_identity_token_file",
)
_WEB_IDENTITY = ("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE")
_SET_AWS_KEYS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
# In each of these tables, a variable that obstore would pass over, and the way on.
_IGNORED_FOR_S3 = {
    "AWS_ROLE_ARN": "set AWS_WEB_IDENTITY_TOKEN_FILE too, or set the role's temporary keys",
    "AWS_WEB_IDENTITY_TOKEN_FILE": "set AWS_ROLE_ARN too",
    "AWS_SESSION_TOKEN": f"{_SET_AWS_KEYS} too",
    "AWS_ACCESS_KEY": _SET_AWS_KEYS,
    "AWS_SECRET_KEY": _SET_AWS_KEYS,
}

_GCS_CREDENTIALS = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
)
_GCLOUD_CREDENTIALS = "application_default_credentials.json"
_SET_BEARER_TOKEN = "set GOOGLE_BEARER_TOKEN to that identity's access token"
_SET_KEY_FILE = "set GOOGLE_APPLICATION_CREDENTIALS to the path of that key's file"
_IGNORED_FOR_GCS = {
    "CLOUDSDK_AUTH_ACCESS_TOKEN": _SET_BEARER_TOKEN,
    "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE": _SET_BEARER_TOKEN,
    "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT": _SET_BEARER_TOKEN,
    "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": _SET_BEARER_TOKEN,
    "GOOGLE_OAUTH_ACCESS_TOKEN": _SET_BEARER_TOKEN,
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE": _SET_KEY_FILE,
    "GOOGLE_CREDENTIALS": _SET_KEY_FILE,
}

_AZURE_CREDENTIALS = (
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_MASTER_KEY",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
)
_AZURE_CLIENTS = ("AZURE_CLIENT_ID", "AZURE_STORAGE_CLIENT_ID")
_AZURE_TENANTS = (
    "AZURE_AUTHORITY_ID",
    "AZURE_STORAGE_AUTHORITY_ID",
    "AZURE_STORAGE_TENANT_ID",
    "AZURE_TENANT_ID",
)
_AZURE_PROOFS = ("AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_STORAGE_CLIENT_SECRET")
_USE_AZURE_CLI = "sign in with `az login`, and set AZURE_USE_AZURE_CLI=true"
_IGNORED_FOR_AZURE = {
    "AZURE_STORAGE_CONNECTION_STRING": (
        "set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_KEY"
    ),
    "AZURE_STORAGE_KEY": "set AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_CLIENT_CERTIFICATE_PATH": _USE_AZURE_CLI,
    "AZURE_USERNAME": _USE_AZURE_CLI,
} | dict.fromkeys(_AZURE_PROOFS, "set both AZURE_CLIENT_ID and AZURE_TENANT_ID too")


def check_identity(scheme: str, variables: _Variables) -> None:
    """Raises FailedPreconditionError unless obstore would sign as these settings ask."""
    check = {"s3": _check_s3, "gs": _check_gcs, "az": _check_azure}[scheme]
    check({name: value for name, value in variables.items() if value})


def _check_s3(variables: _Variables) -> None:
    """Goes through the sources of credentials in the order of AWS's own tools."""
    if is_on(variables, "AWS_SKIP_SIGNATURE") or "AWS_ACCESS_KEY_ID" in variables:
        return
    for variable in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        if profile := variables.get(variable):
            keys = _profile_keys(variables, profile)
            if keys is None or _name_an_identity(keys):
                way_on = f"{_EXPORT_PROFILE}, or unset {variable}"
                raise _passed_over(f"the profile {quote(profile)} that {variable} names", way_on)
            break
    if all(name in variables for name in _WEB_IDENTITY):
        return
    _refuse_any(variables, _IGNORED_FOR_S3)
    if not profile and _name_an_identity(_profile_keys(variables, "default") or ()):
        raise _passed_over(
            "the default profile in AWS's files",
            f"{_EXPORT_PROFILE} or, to sign as the machine, set AWS_SHARED_CREDENTIALS_FILE and "
            f"AWS_CONFIG_FILE to {os.devnull}",
        )
    if "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI" in variables:
        return
    if "AWS_CONTAINER_CREDENTIALS_FULL_URI" in variables:
        if "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE" not in variables:
            raise _passed_over(
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                "put its token in a file, and set AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE to that",
            )
    elif is_on(variables, "AWS_EC2_METADATA_DISABLED"):
        raise _passed_over(
            "AWS_EC2_METADATA_DISABLED",
            f"{_SET_AWS_KEYS} or, to read a public bucket, AWS_SKIP_SIGNATURE=true",
        )


def _profile_keys(variables: _Variables, profile: str) -> list[str] | None:
    """Returns the names of a profile's settings, or None if neither of AWS's files has it."""
    files = {
        variables.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        variables.get("AWS_CONFIG_FILE", "~/.aws/config"),
    }
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    for path in files:
        try:
            parser.read(os.path.expanduser(path), "utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its words would quote the file's secrets.
            raise FailedPreconditionError(
                f"{quote(path, 200)} is malformed, so the identity that it names is unknown; "
                f"mend it, or {_SET_AWS_KEYS}"
            ) from None
    sections = list(filter(parser.has_section, (profile, f"profile {profile}")))
    return [key for section in sections for key in parser[section]] if sections else None


def _name_an_identity(keys: Iterable[str]) -> bool:
    return any(key.startswith(_PROFILE_IDENTITY_KEYS) for key in keys)


def _check_gcs(variables: _Variables) -> None:
    if is_on(variables, "GOOGLE_SKIP_SIGNATURE") or variables.keys() & _GCS_CREDENTIALS:
        return
    _refuse_any(variables, _IGNORED_FOR_GCS)
    if folder := variables.get("CLOUDSDK_CONFIG"):
        asked, read = (
            os.path.realpath(os.path.join(os.path.expanduser(place), _GCLOUD_CREDENTIALS))
            for place in (folder, "~/.config/gcloud")
        )
        if asked != read and (os.path.exists(asked) or os.path.exists(read)):
            raise _passed_over(
                "CLOUDSDK_CONFIG",
                f"set GOOGLE_APPLICATION_CREDENTIALS to the {_GCLOUD_CREDENTIALS} that you mean",
            )


def _check_azure(variables: _Variables) -> None:
    switches = ("AZURE_SKIP_SIGNATURE", "AZURE_STORAGE_USE_EMULATOR", "AZURE_USE_AZURE_CLI")
    parts_of_principal = (_AZURE_CLIENTS, _AZURE_TENANTS, _AZURE_PROOFS)
    if not (
        any(is_on(variables, name) for name in switches)
        or variables.keys() & _AZURE_CREDENTIALS
        or all(variables.keys() & names for names in parts_of_principal)
    ):
        _refuse_any(variables, _IGNORED_FOR_AZURE)


def is_on(variables: _Variables, name: str) -> bool:
    """Any word but a plain no counts, since obstore itself refuses one that it does not know."""
    return variables.get(name, "no").lower() not in ("0", "false", "off", "no", "n")


def _refuse_any(variables: _Variables, ignored: Mapping[str, str]) -> None:
    for name, way_on in ignored.items():
        if name in variables:
            raise _passed_over(name, f"{way_on}, or unset {name}")


def _passed_over(setting: str, way_on: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"obstore would pass over {setting}, and sign as another identity; {way_on}"
    )
