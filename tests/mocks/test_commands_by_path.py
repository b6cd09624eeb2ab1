"""Which shell scripts would start a mocked command for real."""

import pytest

from plurai_observability.mocks.code_actions.shim import _unmocked_command


@pytest.mark.parametrize(
    ("script", "is_stopped"),
    [
        ("command /bin/pay", True),
        ("sudo -u bob /bin/pay", True),
        ("ls | xargs -I {} /bin/pay {}", True),
        ("> out /bin/pay", True),
        ("command -v /bin/pay", False),
        ("sudo -u bob pay /bin/pay", False),
    ],
)
def test_a_path_is_found_behind_a_program_that_starts_it(script, is_stopped):
    assert bool(_unmocked_command(["/bin/sh", "-c", script], True, {"pay"})) is is_stopped
