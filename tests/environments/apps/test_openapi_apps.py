"""OpenAPI Apps, from two public documents, against a server on loopback."""

import contextlib
import json
from pathlib import Path

import pytest

from plurai_observability.environments.host.inspect import check_app
from plurai_observability.util.errors import UsageError
from plural import OpenAPIApp
from tests.environments.playing import Opened
from tests.environments.web import WebServer

TINY = {
    "openapi": "3.1.0",
    "info": {"title": "Café", "version": "1"},
    "paths": {"/menu": {"get": {"operationId": "menu", "responses": {200: {"description": "é"}}}}},
}


@pytest.fixture(scope="module")
def web():
    with WebServer() as server:
        yield server


@pytest.fixture(scope="module")
def petstore(shared, web):
    document, headers = shared / "data/openapi/petstore-3.0.yaml", {"X-Api-Key": "k"}
    app = OpenAPIApp(document, base_url=f"{web.url}/v3", headers=headers)
    with contextlib.closing(Opened(app)) as episode:
        yield episode


@pytest.fixture(autouse=True)
def fresh_answers(web):
    web.answer = (200, b'["ok"]')
    web.requests.clear()


def test_each_operation_is_an_action(petstore):
    assert len(petstore.tools) == 19
    tool = petstore.tools["getPetById"]
    assert tool["description"] and tool["parameters"]["required"] == ["petId"]


def test_arguments_go_to_the_path_the_query_and_the_body(petstore, web):
    assert petstore.see("getPetById", petId=7) == '["ok"]'
    petstore.see("findPetsByTags", tags=["a&b", "c"])
    petstore.see("addPet", name="Rex", photoUrls=[])
    by_id, by_tags, added = web.requests
    assert by_id[:2] == ("GET", "/v3/pet/7")
    assert by_tags[1] == "/v3/pet/findByTags?tags=a%26b&tags=c"
    assert (added[0], json.loads(added[2])) == ("POST", {"name": "Rex", "photoUrls": []})
    assert web.headers[-1]["X-Api-Key"] == "k"


@pytest.mark.parametrize("name", ["../../admin", "..", "a?b=c", "a#b", ""])
def test_an_argument_cannot_reach_another_path(petstore, web, name):
    observation = petstore.see("getUserByName", username=name)
    for _, path, _ in web.requests:
        *parents, last = path.split("/")
        assert parents == ["", "v3", "user"] and last not in ("", "..") and "?" not in last
    assert web.requests or observation.startswith("Error: ")


def test_the_agents_mistakes_are_feedback(petstore, web):
    assert "petId" in petstore.see("getPetById") and not web.requests
    web.answer = (404, b'{"message": "No such pet"}')
    assert petstore.see("getPetById", petId=1) == 'Error: HTTP 404 {"message": "No such pet"}'
    web.answer = (204, b"")
    assert petstore.see("deletePet", petId=1) == ""


@pytest.mark.parametrize("status", [401, 429, 500])
def test_the_servers_own_trouble_breaks_the_app(petstore, web, status):
    web.answer = (status, b"{}")
    with pytest.raises(RuntimeError, match=f"HTTP {status}"):
        petstore.see("getInventory")


def test_a_server_that_is_down_breaks_the_app():
    with WebServer() as gone:
        app = OpenAPIApp(TINY, base_url=gone.url)
    with contextlib.closing(Opened(app)) as episode, pytest.raises(ConnectionError):
        episode.see("menu")


def test_a_live_api_enters_a_benchmark_only_with_its_reading_operations(shared, web):
    museum = shared / "data/openapi/museum-3.1.yaml"
    with pytest.raises(UsageError, match="not read-only: createSpecialEvent, deleteSpecialEvent"):
        check_app(OpenAPIApp(museum, base_url=web.url))
    app = OpenAPIApp(museum, base_url=web.url, actions=["getMuseumHours", "getTicketCode"])
    check_app(app)
    with contextlib.closing(Opened(app)) as episode:
        episode.see("getMuseumHours", startDate="2026-03-01")
        web.answer = (200, b"\x89PNG\0\0")
        assert episode.see("getTicketCode", ticketId="t1") == "[6 bytes of binary data]"
    assert [path for _, path, _ in web.requests] == [
        "/museum-hours?startDate=2026-03-01",
        "/tickets/t1/qr",
    ]


@pytest.mark.parametrize("name", ["api.json", "api.yaml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_reads_the_same_however_it_was_saved(web, name, encoding):
    text = json.dumps(TINY, ensure_ascii=False, indent=1)
    Path(name).write_text(text, encoding=encoding, newline="\r\n")
    assert OpenAPIApp(name, base_url=web.url).name == "Café"


@pytest.mark.parametrize(
    ("text", "said"),
    [('swagger: "2.0"', "not OpenAPI 3"), ("", "not OpenAPI 3"), ("a: [", "cannot be read")],
)
def test_any_other_file_is_refused(web, text, said):
    Path("api.yaml").write_text(text)
    with pytest.raises(UsageError, match=said):
        OpenAPIApp("api.yaml", base_url=web.url)
