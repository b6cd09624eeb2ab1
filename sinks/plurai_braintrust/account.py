"""Braintrust's REST API, logged in: through the SDK's client if it has one, or else plain HTTP."""

from collections.abc import Sequence
from typing import Any

from plurai_braintrust.config import BraintrustSinkConfig
from plurai_braintrust.rows import Container, Json
from plurai_observability.bridge import SendError, requests_session, sdk_is_at_least

_FIRST_SDK_WITH_A_CLIENT = "0.48"
# By the name of the SDK's method: the resource that has it, and the request that it makes.
_CALLS = {
    "post_project": ("projects", "POST", "/v1/project"),
    "get_project": ("projects", "GET", "/v1/project"),
    "get_organization_id": ("organizations", "GET", "/v1/organization/{}"),
    "post_dataset": ("datasets", "POST", "/v1/dataset"),
    "get_dataset": ("datasets", "GET", "/v1/dataset"),
    "post_dataset_id_fetch": ("datasets", "POST", "/v1/dataset/{}/fetch"),
    "post_experiment": ("experiments", "POST", "/v1/experiment"),
    "get_experiment": ("experiments", "GET", "/v1/experiment"),
    "patch_experiment_id": ("experiments", "PATCH", "/v1/experiment/{}"),
}


class _HttpClient:
    def __init__(self, config: BraintrustSinkConfig) -> None:
        self.session = requests_session()
        self._config = config
        self._api_url = config.endpoint

    def log_in(self) -> str:
        """Returns the organization's name. Raises ValueError if the key has no such one."""
        answer = self._request("POST", f"{self._config.app_url}/api/apikey/login")
        if not (listed := answer.get("org_info")):
            raise ValueError("the answer names no organization")
        by_name = {each["name"]: each for each in listed}
        name = self._config.org_name or next(iter(by_name))
        if name not in by_name:
            raise ValueError(f"the key has no organization {name}. It has: {', '.join(by_name)}")
        self._api_url = self._api_url or by_name[name].get("api_url")
        if not self._api_url:
            raise ValueError(f"the organization {name} names no API")
        return str(name)

    def call(self, name: str, *ids: str, body: Json | None = None, **query: Any) -> Any:
        _, method, path = _CALLS[name]
        return self.request(method, path.format(*ids), json=body, params=query)

    def request(self, method: str, path: str, **options: Any) -> Json:
        return self._request(method, f"{str(self._api_url).rstrip('/')}{path}", **options)

    def _request(self, method: str, url: str, **options: Any) -> Json:
        headers = {"Authorization": f"Bearer {self._config.api_key.get_secret_value()}"}
        response = self.session.request(method, url, headers=headers, **options)
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise _unexpected(response.text)
        return answer


class _SdkClient(_HttpClient):
    """The SDK has no methods for inserting logs or for BTQL, so those stay plain requests."""

    def __init__(self, config: BraintrustSinkConfig) -> None:
        from braintrust.api import BraintrustClient

        super().__init__(config)
        self._sdk = BraintrustClient(
            api_key=config.api_key.get_secret_value(),
            app_url=config.app_url,
            api_url=config.endpoint,
            session=self.session,
            enable_sdk_retries=False,
        )

    def log_in(self) -> str:
        login = self._sdk.auth.login(org_name=self._config.org_name)
        self._api_url = login.api_url
        return login.organization.name

    def call(self, name: str, *ids: str, body: Json | None = None, **query: Any) -> Any:
        resource = getattr(self._sdk.openapi, _CALLS[name][0])
        return getattr(resource, name)(*ids, **query, **({"body": body} if body else {}))


class Account:
    def __init__(self, config: BraintrustSinkConfig) -> None:
        self._config = config
        has_client = sdk_is_at_least("braintrust", _FIRST_SDK_WITH_A_CLIENT)
        self._client = (_SdkClient if has_client else _HttpClient)(config)
        # Someone who names only a server of their own has not asked for the key to go elsewhere.
        self._must_log_in = not config.endpoint or "app_url" in config.sources()
        self._org_name = config.org_name
        self._project: Json | None = None

    def call(self, name: str, *ids: str, **options: Any) -> Json:
        """Makes the request of the SDK's method of that name."""
        answer = self._logged_in().call(name, *ids, **options)
        if not isinstance(answer, dict):
            raise _unexpected(str(answer))
        return answer

    def post(self, path: str, body: Json) -> Json:
        return self._logged_in().request("POST", path, json=body)

    @property
    def project(self) -> Json:
        """It is made if need be."""
        if self._project is None:
            self._logged_in()
            body = {"name": self._config.project}
            if self._org_name:
                body["org_name"] = self._org_name
            self._project = self.call("post_project", body=body)
        return self._project

    @property
    def org_name(self) -> str:
        org_id = self.project["org_id"]
        if self._org_name is None:
            try:
                self._org_name = self.call("get_organization_id", org_id)["name"]
            except SendError as error:
                if error.status not in (400, 403, 404):
                    raise
                # Only links need it, and a key that may write is enough to deliver.
                self._org_name = ""
        return self._org_name

    def existing_project(self) -> Json | None:
        self._logged_in()
        listed = self.call(
            "get_project",
            project_name=self._config.project,
            org_name=self._org_name or None,
            limit=1,
        )
        return next(iter(listed["objects"]), None)

    def insert(self, container: Container, rows: Sequence[Json]) -> None:
        answer = self.post(f"/v1/{container.type}/{container.id}/insert", {"events": rows})
        if answer.get("row_ids") != [row["id"] for row in rows]:
            raise _unexpected(f"it did not confirm the {len(rows)} rows that were sent")

    def close(self) -> None:
        self._client.session.close()

    def _logged_in(self) -> _HttpClient:
        if self._must_log_in:
            self._org_name = self._log_in()
            self._must_log_in = False
        return self._client

    def _log_in(self) -> str:
        app = self._config.variable_of("app_url")
        try:
            return self._client.log_in()
        except ValueError as error:
            # The answer lacks the organization, or is not Braintrust's.
            chosen = self._config.org_name and f" with {self._config.variable_of('org_name')}"
            raise SendError(f"logging in at {app}{chosen or ''}: {error}", "unauthorized") from None
        except SendError as error:
            # The status is left out, because it would point the user to the endpoint.
            raise SendError(
                f"logging in at {app}: {error}",
                "unauthorized" if error.kind == "unauthorized" else "outage",
                retry_after=error.retry_after,
                maybe_stored=False,
            ) from None


def _unexpected(body: str) -> SendError:
    return SendError.from_status(200, f"not an answer of Braintrust's API: {body}")
