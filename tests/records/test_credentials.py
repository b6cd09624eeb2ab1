"""What counts as a credential, in both directions."""

import json
import random
import string

import pytest

from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.events import ToolEvent
from plurai_observability.records.redaction import WITHHELD, Redactor
from plurai_observability.util import patterns

RANDOM = "q7Zk2LmW9xTb4RvN8sHd3FgJ"
HEX = "9f86d081884c7d659a2feaa0c55ad015"


def stored(value, redactor=None):
    event = ToolEvent(turn=1, tool="call", result=value)
    return json.loads((redactor or Redactor()).json(event))["result"]


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DATABASE_URL", "postgres://app:Tr0ub4dor@db:5432/shop", "Tr0ub4dor"),
        ("DATABASE_URL", "postgres://app:p%40ss-w0rd9@db/shop", "p@ss-w0rd9"),
        ("REDIS_URL", "redis://:s3cr@t99x@cache:6379", "s3cr@t99x"),
        ("SENTRY_DSN", f"https://{HEX}@o1.ingest.example/42", HEX),
        ("SQL_CONNECTION_STRING", "Server=db;User Id=sa;Password=Xy7!kq2m;", "Xy7!kq2m"),
        ("BLOB_CONNECTION_STRING", f"AccountName=a;AccountKey={RANDOM}==;X=1", f"{RANDOM}=="),
        ("INSIGHTS_CONNECTION_STRING", f"InstrumentationKey={HEX};A=b", HEX),
        ("PG_DSN", "host=db user=app password=Tr0ub4dor", "Tr0ub4dor"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"x-team-key={RANDOM},a=b", RANDOM),
        ("OPENAI_API_KEYS", f"{RANDOM},{HEX}", HEX),
        ("ANYTHING", f"ghp_{RANDOM}", None),
        ("DB_PASSWORD", "hunter2hunte", None),
        ("DB_PASSWORD", "bluemountain", None),
        ("PGPASSWORD", "correct-horse-battery", None),
        ("SMTP_PASS", "Winter24", None),
        ("OPENAI_API_KEY_2", RANDOM, None),
        ("STRIPE_SECRET_PROD", HEX, None),
        ("GITHUB_PAT", RANDOM, None),
        ("SHOP_KEY", "550e8400-e29b-41d4-a716-446655440000", None),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/K7MD", None),
    ],
)
def test_a_variable_gives_up_its_credential(name, value, secret):
    assert (secret or value) in secrets_in({name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SIMULATOR__API_KEY", "x"),
        ("OPENAI_API_KEY", "your-api-key-here"),
        ("OPENAI_API_KEY", "sk-xxxxxxxxxxxxxxxxxxxxxxxx"),
        ("OPENAI_API_KEY", "not-needed"),
        ("OPENAI_API_KEY", "ollama"),
        ("JIRA_PROJECT_KEY", "customer-support-tickets"),
        ("CACHE_KEY", "order_status_cache_v2"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/shop"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/app/keys/service.json"),
        ("TOKEN_URL", "https://login.example/oauth2/token"),
        ("MAX_TOKENS", "100000"),
        ("PWD", "/srv/a1b2c3d4e5"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
    ],
)
def test_placeholders_and_plain_words_are_not_secrets(name, value):
    assert secrets_in({name: value}) == set()


def test_a_placeholder_that_is_handed_in_as_a_secret_is_ignored():
    assert (
        Redactor(["x", "none", "test"]).text("next_box: none to test") == "next_box: none to test"
    )


def test_random_keys_are_found_under_the_vaguest_name():
    chance = random.Random(0)
    alphabets = [string.hexdigits[:16], string.ascii_letters + string.digits, string.ascii_letters]
    keys = ["".join(chance.choices(chance.choice(alphabets), k=32)) for _ in range(600)]
    assert [key for key in keys if not secrets_in({"SHOP_KEY": key})] == []


@pytest.mark.parametrize("layers", [0, 1, 2])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"Authorization": f"Bearer {RANDOM}"}, {"Authorization": "Bearer [redacted]"}),
        ([["authorization", "Basic YWRhOnB3MQ=="]], [["authorization", "Basic [redacted]"]]),
        ({"password": 'tulip"s', "user": "ada"}, {"password": "[redacted]", "user": "ada"}),
        ({"password": 4821}, {"password": "[redacted]"}),
        ({"X-Api-Key": "k-93xq"}, {"X-Api-Key": "[redacted]"}),
        ({"a": f"I used {HEX}", "token": HEX}, {"a": "I used [redacted]", "token": "[redacted]"}),
        (f"first\nsk-proj-{RANDOM}.", "first\n[redacted]."),
        ("mysql://root:tulips@db/x", "mysql://root:[redacted]@db/x"),
        (f"GET /v1?api_key={RANDOM}&n=1", "GET /v1?api_key=[redacted]&n=1"),
        (f"curl -H 'X-Auth-Token: {HEX}' x", "curl -H 'X-Auth-Token: [redacted]' x"),
        ("login(user='ada', password='tulips')", "login(user='ada', password='[redacted]')"),
        (f"Cookie: a=1; sid={HEX}\nHost: x", "Cookie: [redacted]\nHost: x"),
        ("-----BEGIN PRIVATE KEY-----\nMIIE\n-----END PRIVATE KEY----- ok", "[redacted] ok"),
    ],
)
def test_shapes_and_named_fields_are_redacted_and_json_stays_json(value, expected, layers):
    for _ in range(layers):
        value = json.dumps(value)
    value = stored(value)
    for _ in range(layers):
        value = json.loads(value)
    assert value == expected


def test_a_word_that_was_a_password_goes_only_where_it_is_quoted():
    redactor = Redactor()
    stored({"password": "tulips"}, redactor)
    assert (
        stored('got "tulips", in a vase of tulips', redactor)
        == 'got "[redacted]", in a vase of tulips'
    )


def test_a_value_that_is_named_beside_it_is_redacted():
    difference = {"path": "args.password", "expected": "tulips", "actual": "roses"}
    assert stored(difference) == difference | {"expected": "[redacted]", "actual": "[redacted]"}


@pytest.mark.parametrize(
    "value",
    [
        "Forgot your password: click the link. The bearer of this ticket flies basic economy.",
        "Bearer authentication and Basic authentication, as in Bearer <token> or Bearer $TOKEN",
        'password = request.form["password"]; api_key=os.environ["KEY"]; token = self.token',
        "the task-management-dashboard-v2-release and sk-learn-classifier-model-v2",
        "https://example.com:8080/a@b and ssh://git@example.com/x",
        {"authorization": "approved", "prior_authorization": f"PA-{HEX}", "secret": "apple"},
        {"next_page_token": RANDOM, "key": HEX, "max_tokens": 100, "token": "ETH"},
        {"password": {"type": "string"}, "new_password": "The password to set", "api_key": ""},
    ],
)
def test_ordinary_data_is_left_alone(value):
    assert stored(value) == value
    assert stored(json.dumps(value)) == json.dumps(value)


def test_a_value_on_which_a_pattern_runs_out_of_time_is_withheld(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.05)
    redactor = Redactor(patterns=[r"^(a|aa)+$"])
    assert stored(["a" * 200 + "!", "fine"], redactor) == [WITHHELD, "fine"]


def test_tau_bench_loses_nothing(shared):
    redactor = Redactor()
    files = sorted((shared / "data/tau-bench").rglob("*.json"))
    assert files
    for file in files:
        text = file.read_text()[:300_000]
        assert redactor.text(text) == text, file


def test_a_password_that_is_a_word_goes_where_its_variable_labels_it():
    listing = "DB_PASSWORD=swordfish\nPGPASSWORD=tulip psql\nA_PASSWORD=changeme\nB_PASSWORD=ask()"
    assert Redactor().text(f"{listing}\nWe serve swordfish.") == (
        "DB_PASSWORD=[redacted]\nPGPASSWORD=[redacted] psql\nA_PASSWORD=changeme\n"
        "B_PASSWORD=ask()\nWe serve swordfish."
    )


@pytest.mark.parametrize(
    "value",
    [
        {"password1": "Tr0ub4dor"},
        {"API_KEY_2": RANDOM},
        {"x-api-key": RANDOM},
        {"accessKey": RANDOM},
        {"key": "password", "value": "Tr0ub4dor"},
        f"https://maps.example/route?key={RANDOM}",
        f'{{"private_key": "{RANDOM}"}}',
        "user=ada&password2=Tr0ub4dor",
    ],
)
def test_the_quick_look_at_a_record_misses_no_labelled_credential(value):
    kept = json.dumps(stored(value))
    assert RANDOM not in kept and "Tr0ub4dor" not in kept


def test_an_argument_named_key_is_not_worth_a_closer_look():
    assert not Redactor().may_change(json.dumps({"key": "o1", "cache_key": RANDOM}))


@pytest.mark.parametrize(
    "form",
    [
        "curl -u bob:{} https://shop.test",
        "login --password {} -v",
        "deploy --api-key '{}'",
        "Authorization: Token {}",
        "**API key:** {}",
        "api_key => '{}'",
        *(f"{name}={{}}" for name in ("DB_PASS", "GITHUB_PAT", "CRM_KEY")),
    ],
)
def test_a_key_in_a_command_or_in_what_it_prints_goes(form):
    assert json.loads(Redactor().json([form.format(RANDOM)])) == [form.format("[redacted]")]


@pytest.mark.parametrize("name", ["password_confirmation", "db_pass", "api_keys", "credentials"])
def test_other_spellings_of_a_fields_name_count(name):
    assert RANDOM not in Redactor().json({name: [RANDOM]})


def test_what_only_speaks_of_a_password_stays():
    data = {
        "has_password": "yes",
        "requires_password": 1,
        "boarding_pass": "BP-4411",
        "help": "login --password PASSWORD, as --api-key overrides it. RESET_PASSWORD=enabled",
        "listing": "JIRA_PROJECT_KEY=customer-support-tickets",
    }
    assert Redactor().copy(data) == data
    assert not secrets_in({"PASSWORD_HASHER": "argon2id", "PASSWORD_POLICY": "standard-policy"})
