"""The SDK's synchronous REST client, logged in. Importing this imports the SDK."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from braintrust.api import BraintrustClient

from plurai_braintrust.config import BraintrustSinkConfig
from plurai_braintrust.rows import Container, Json
from plurai_observability.bridge import SendError, request_timeout


class _PunctualSession(requests.Session):
    """The SDK's methods take no timeout, and would follow a redirect to a login page."""

    def __init__(self) -> None:
        super().__init__()
        # With no auth of its own, a session puts a password from ~/.netrc in place of the key.
        self.auth = lambda request: request
        self._ambient: dict[str, Any] = {}

    def merge_environment_settings(self, url: Any, *args: Any, **options: Any) -> Any:
        """Once for each host: looking for proxies costs more than a request does."""
        if (host := urlsplit(url).netloc) not in self._ambient:
            self._ambient[host] = super().merge_environment_settings(url, *args, **options)
        return self._ambient[host]

    def request(self, *args: Any, **options: Any) -> requests.Response:
        options |= {"timeout": request_timeout(), "allow_redirects": False}
        try:
            response = super().request(*args, **options)
        except requests.RequestException as error:
            raise SendError.from_exception(error) from None
        status = response.status_code
        if status >= 300:
            raise SendError.from_status(status, response.text, response.headers)
        if not response.content.lstrip().startswith(b"{"):
            raise _unexpected(response.text, status)
        return response


class Account:
    def __init__(self, config: BraintrustSinkConfig) -> None:
        self._config = config
        self._session = _PunctualSession()
        self._client = BraintrustClient(
            api_key=config.api_key.get_secret_value(),
            app_url=config.app_url,
            api_url=config.endpoint,
            session=self._session,
            enable_sdk_retries=False,
        )
        # Someone who names only a server of their own has not asked for the key to go elsewhere.
        self._must_log_in = not config.endpoint or "app_url" in config.model_fields_set
        self._org_name = config.org_name
        self._project: Json | None = None

    @property
    def api(self) -> Any:
        """The generated resources, such as `projects`."""
        if self._must_log_in:
            self._org_name = self._log_in()
            self._must_log_in = False
        return self._client.openapi

    @property
    def project(self) -> Json:
        """It is made if need be."""
        if self._project is None:
            api, body = self.api, {"name": self._config.project}
            if self._org_name:
                body["org_name"] = self._org_name
            self._project = api.projects.post_project(body=body)
        return self._project

    @property
    def org_name(self) -> str:
        org_id = self.project["org_id"]
        if self._org_name is None:
            try:
                self._org_name = self.api.organizations.get_organization_id(org_id)["name"]
            except SendError as error:
                if error.status not in (400, 403, 404):
                    raise
                # Only links need it, and a key that may write is enough to deliver.
                self._org_name = ""
        return self._org_name

    def existing_project(self) -> Json | None:
        api = self.api
        listed = api.projects.get_project(
            project_name=self._config.project, org_name=self._org_name or None, limit=1
        )
        return next(iter(listed["objects"]), None)

    def insert(self, container: Container, rows: Sequence[Json]) -> None:
        answer = self.post(f"/v1/{container.type}/{container.id}/insert", {"events": rows})
        if answer.get("row_ids") != [row["id"] for row in rows]:
            raise _unexpected(f"it did not confirm the {len(rows)} rows that were sent", 200)

    def post(self, path: str, body: Json) -> Json:
        """For the routes that the SDK has no method for."""
        api = self.api
        answer: Json = api.transport.request_json(
            "POST",
            f"{api.router.api_url.rstrip('/')}{path}",
            json=body,
            headers={"Authorization": f"Bearer {api.api_key}"},
        )
        return answer

    def close(self) -> None:
        self._session.close()

    def _log_in(self) -> str:
        app = self._config.variable_of("app_url")
        try:
            login = self._client.auth.login(org_name=self._config.org_name)
        except ValueError as error:
            # The answer lacks the organization, or is not Braintrust's.
            chosen = self._config.org_name and f" with {self._config.variable_of('org_name')}"
            raise SendError(f"logging in at {app}{chosen or ''}: {error}", "unauthorized") from None
        except SendError as error:
            # Without its status, which would point the user to the endpoint.
            raise SendError(
                f"logging in at {app}: {error}",
                "unauthorized" if error.kind == "unauthorized" else "outage",
                retry_after=error.retry_after,
                maybe_stored=False,
            ) from None
        return login.organization.name


def _unexpected(body: str, status: int) -> SendError:
    return SendError.from_status(status, f"not an answer of Braintrust's API: {body}")
