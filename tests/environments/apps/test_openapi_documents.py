"""OpenAPI documents in several files, their forms and their limits, against a loopback server."""

import contextlib
import email
import json
import random
from pathlib import Path
from urllib.parse import parse_qsl

import httpx2
import pytest

from plurai_observability.environments.apps.openapi import bundle, files, forms
from plurai_observability.util.errors import UsageError
from plural import OpenAPIApp
from tests.environments.playing import Opened, play, turn
from tests.environments.web import WebServer

HEAD = 'openapi: 3.0.3\ninfo: {title: shop, version: "1"}\n'
URLENCODED = "application/x-www-form-urlencoded"


@pytest.fixture(scope="module")
def server():
    with WebServer() as server:
        yield server


@pytest.fixture
def web(server):
    server.requests.clear()
    return server


def save(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def with_parameter(reference):
    operation = {"operationId": "orders", "parameters": [{"$ref": reference}]}
    return f"{HEAD}paths: {json.dumps({'/orders': {'get': operation}})}"


def opened(document, web):
    return contextlib.closing(Opened(OpenAPIApp(document, base_url=web.url)))


def posting(media, media_type="application/json", **schemas):
    operation = {"operationId": "pay", "requestBody": {"content": {media_type: media}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "shop"},
        "paths": {"/pay": {"post": operation}},
        "components": {"schemas": schemas},
    }


STATUS = "Status: {name: status, in: query, required: true, schema: {type: string}}"
SPLIT = {
    "spec/api.yaml": f"""{HEAD}
paths:
  /orders: {{$ref: paths/orders.yaml}}
components:
  schemas: {{$ref: schemas/index.yaml}}
""",
    "spec/paths/orders.yaml": """
get:
  operationId: orders
  parameters: [{$ref: '../../shared%20parts.yaml#/Status'}]
  responses: {200: {$ref: 'https://example.invalid/never-read.yaml'}}
post:
  operationId: order
  requestBody:
    required: true
    content:
      application/json:
        schema: {$ref: '../api.yaml#/components/schemas/Order'}
""",
    "spec/schemas/index.yaml": "Order: {$ref: order.json}",
    "spec/schemas/order.json": json.dumps(
        {
            "type": "object",
            "required": ["item"],
            "properties": {
                "item": {"$ref": "a/item.yaml"},
                "gift": {"$ref": "b/item.yaml#/a~1b"},
                "note": {"type": "object", "default": {"$ref": "data.yaml"}},
            },
        }
    ),
    "spec/schemas/a/item.yaml": "{properties: {part: {$ref: '#'}, sku: {enum: [k1]}}}",
    "spec/schemas/b/item.yaml": "a/b: {type: boolean, description: Wrapped.}",
    "shared parts.yaml": STATUS,
}


def test_references_lead_to_neighbouring_files_of_every_kind(web):
    save(SPLIT)
    with opened("spec/api.yaml", web) as episode:
        episode.see("orders", status="open")
        episode.see("order", item={"part": {"sku": "k1"}}, gift=True)
    listed, ordered = web.requests
    assert listed[1] == "/orders?status=open"
    assert json.loads(ordered[2]) == {"item": {"part": {"sku": "k1"}}, "gift": True}
    parameters = episode.tools["order"]["parameters"]
    assert parameters["required"] == ["item"]
    assert parameters["properties"]["note"]["default"] == {"$ref": "data.yaml"}
    assert "k1" in json.dumps(parameters) and "Wrapped." in json.dumps(parameters)


def test_a_subtype_that_only_its_discriminator_leads_to_is_kept(web):
    pet = {
        "type": "object",
        "properties": {"kind": {"type": "string"}},
        "discriminator": {"propertyName": "kind"},
    }
    cat = {"allOf": [{"$ref": "#/components/schemas/Pet"}, {"properties": {"lives": {}}}]}
    with opened(posting({"schema": cat["allOf"][0]}, Pet=pet, Cat=cat), web) as episode:
        episode.see("pay", kind="Cat", lives=9)
    assert "lives" in episode.tools["pay"]["parameters"]["properties"]
    assert json.loads(web.requests[0][2]) == {"kind": "Cat", "lives": 9}


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("{url}/common.yaml#/Status", "Nothing is downloaded"),
        ("//{host}/common.yaml#/Status", "no relative path"),
        ("file://{outside}#/Status", "no relative path"),
        ("{outside}#/Status", "no relative path"),
        ("../outside.yaml#/Status", "leads out of"),
        ("%2E%2E/outside.yaml#/Status", "leads out of"),
        ("link.yaml#/Status", "leads out of"),
        (".hidden/common.yaml#/Status", "not hidden"),
        ("notes.txt#/Status", "Name a .json, .yaml or .yml file"),
        ("gone.yaml#/Status", "there is no file"),
        ("common.yaml#/Statos", "there is no 'Statos'"),
        ("common.yaml#Status", "no JSON pointer"),
        ("common.yaml#/Loop", "leads back to itself"),
        ("common.yaml#/Inward", "leads back to itself"),
        ("broken.yaml", "broken.yaml cannot be read"),
    ],
)
def test_a_reference_that_cannot_or_may_not_be_followed_is_refused(
    web, monkeypatch, reference, said
):
    outside = Path("outside.yaml").resolve()
    reference = reference.format(url=web.url, host=web.host, outside=outside)
    save({outside: STATUS})
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("link.yaml").symlink_to(outside)
    loops = "Loop: {$ref: '#/Loop'}\nInward: {$ref: '#/Inward/a'}"
    save({"common.yaml": f"{STATUS}\n{loops}", ".hidden/common.yaml": STATUS, "notes.txt": STATUS})
    save({"api.yaml": with_parameter(reference), "broken.yaml": "a: ["})
    with pytest.raises(UsageError, match=said):
        OpenAPIApp("api.yaml", base_url=web.url)
    assert not web.requests


def doubling(line):
    return "k0: &k0 {a: 1}\n" + "".join(line.format(n=n + 1, m=n) for n in range(25))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("api.yaml", doubling("k{n}: &k{n} [*k{m}, *k{m}]\n"), "over 3,000,000 values"),
        ("api.yaml", doubling("k{n}: &k{n} {{<<: [*k{m}, *k{m}]}}\n"), "over 3,000,000 values"),
        ("api.yaml", "a: &a [*a]", "contains itself"),
        ("api.yaml", "a: " + "[" * 70 + "]" * 70, "over 64 levels"),
        ("api.json", "[" * 100_000 + "]" * 100_000, "over 64 levels"),
        ("api.yaml", "#" * (5 * 2**20 + 1), "over 5 MB of YAML"),
        ("api.yaml", HEAD + "paths: {}", "no operations"),
        ("api.yaml", HEAD + "paths: {/a: {get: [1]}}", "get /a must be a map"),
    ],
    ids=range(8),
)
def test_a_document_past_a_limit_is_refused(web, name, text, said):
    save({name: text})
    with pytest.raises(UsageError, match=said):
        OpenAPIApp(name, base_url=web.url)


@pytest.mark.parametrize(
    ("module", "limit", "value", "said"),
    [
        (files, "MAX_FILES", 3, "over 3 files"),
        (files, "MAX_MEGABYTES", 0, "over 0 MB"),
        (bundle, "MAX_OPERATIONS", 1, "over 1 operations"),
    ],
)
def test_the_limits_cover_all_the_files_together(web, monkeypatch, module, limit, value, said):
    save(SPLIT)
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(UsageError, match=said):
        OpenAPIApp("spec/api.yaml", base_url=web.url)


def test_a_run_reads_the_document_once(web):
    source = """
    class Lister(Harness):
        def run(self, task, agent, environment):
            for name in ("api.yaml", "common.yaml"):
                open(name, "w").close()
            return environment.step("orders", {"status": "open"})

    benchmark = Benchmark([task(id, apps=[OpenAPIApp("api.yaml", base_url=%r)]) for id in "ab"])
    agent = Agent(harness=Lister())
    """
    documents = {"api.yaml": with_parameter("common.yaml#/Status"), "common.yaml": STATUS}
    run = play(source % web.url, files=documents, concurrency=1)
    assert [turn(run, id)["reply"] for id in "ab"] == ['["ok"]'] * 2
    assert [path for _, path, _ in web.requests] == ["/orders?status=open"] * 2


FIELDS = [
    ("meta", {"style": "deepObject", "explode": True}, {"order": "o1"}, "meta[order]=o1"),
    ("lines", {"style": "deepObject"}, [{"n": 1, "on": True}], "lines[0][n]=1 lines[0][on]=true"),
    ("spread", {"explode": True}, {"r": 1, "g": 2}, "r=1 g=2"),
    ("pairs", {"explode": False}, {"r": 1, "g": 2}, "pairs=r,1,g,2"),
    ("commas", {"style": "form", "explode": False}, [1, 2], "commas=1,2"),
    ("pipes", {"style": "pipeDelimited"}, ["a", "b"], "pipes=a|b"),
    ("quoted", {"contentType": "application/json"}, "a", 'quoted="a"'),
    ("plain", None, ["a&b=c", "é"], "plain=a&b=c plain=é"),
    ("object", None, {}, "object={}"),
]


@pytest.mark.parametrize("media_type", [URLENCODED, "multipart/form-data"])
def test_a_form_is_written_as_its_encoding_says(web, media_type):
    media = {
        "encoding": {name: rules for name, rules, _, _ in FIELDS if rules},
        "schema": {"type": "object", "properties": {name: {} for name, *_ in FIELDS}},
    }
    with opened(posting(media, media_type), web) as episode:
        assert episode.see("pay", **{name: value for name, _, value, _ in FIELDS}) == '["ok"]'
    content_type, body = web.headers[-1]["Content-Type"], web.requests[0][2]
    assert content_type.startswith(media_type)
    if media_type == URLENCODED:
        sent = parse_qsl(body.decode())
    else:
        parts = email.message_from_bytes(f"Content-Type: {content_type}\n\n".encode() + body)
        sent = [
            (
                part.get_param("name", header="Content-Disposition"),
                part.get_payload(decode=True).decode(),
            )
            for part in parts.get_payload()
        ]
    assert [f"{name}={text}" for name, text in sent] == " ".join(f[3] for f in FIELDS).split()


def test_any_text_in_a_form_arrives_as_it_was_given():
    chance = random.Random(7)
    for _ in range(200):
        key, text = ("".join(chance.choices("a &=+#%/:[]é\n;", k=6)) for _ in "kt")
        rules = {"style": "deepObject", "allowReserved": chance.random() < 0.5}
        request = httpx2.Request("POST", "http://127.0.0.1/", json={"f": {key: text}})
        body = forms.as_form(request, URLENCODED, {"f": rules}).content
        assert parse_qsl(body.decode()) == [(f"f[{key}]", text)]


def test_an_unknown_style_is_refused(web):
    with pytest.raises(UsageError, match="Did you mean 'deepObject'"):
        OpenAPIApp(
            posting({"encoding": {"a": {"style": "deepobject"}}}, URLENCODED), base_url=web.url
        )


def test_a_schema_that_is_not_openapi_is_named_in_a_line(web):
    media = {"schema": {"type": "object", "properties": {"note": {"type": "text"}}}}
    with pytest.raises(UsageError, match=r"not valid OpenAPI.*note.*'text'") as raised:
        opened(posting(media), web)
    assert len(str(raised.value)) < 500
