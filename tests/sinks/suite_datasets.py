"""Scenario sets become datasets, and runs experiments."""

from collections import Counter
from types import SimpleNamespace

import pytest

from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE, assert_complete, only, send_trial


def holdings(platform):
    lists = (platform.spans(), platform.scores(), platform.items(), platform.rows())
    return [sorted(map(repr, records)) for records in lists]


class DatasetTests:
    def test_four_trials_of_a_scenario_all_show_in_the_experiment(self, rig):
        report = rig.sync(rig.write(rig.trials(2, each=4)))
        assert_complete(report, 8)
        rig.assert_holds_samples(8)
        items = rig.platform.items()
        assert [item.dataset for item in items] == [rig.set_id] * 2
        assert all("Where is order o1?" in i.text and "reply_contains" in i.text for i in items)
        assert Counter(row.item_id for row in rig.platform.rows()) == {i.id: 4 for i in items}
        assert list(report.experiment_urls) == [rig.set_id] * rig.platform.has_urls

    def test_the_experiment_has_the_pass_rate_and_pass_hat_k(self, rig):
        trials = rig.trials(3, each=2)
        trials[0].result.status = "failed"
        trials[4].result.status = trials[5].result.status = "provider_failed"
        rig.deliver(trials)
        expected = {"pass_rate": 0.75, "pass^2": 0.5, "trials_scored": 4, "trials_unscored": 2}
        if (results := rig.platform.results()) is None:
            assert [row.scores.get("passed") for row in rig.platform.rows()].count(1) == 3
        else:
            assert results and all(each.items() >= expected.items() for each in results)

    def test_a_delivery_that_the_first_release_began_keeps_its_times_and_doubles_nothing(self, rig):
        folder = rig.write([rig.trial()])
        rig.platform.tuning += (("max_request_spans", 2),)
        rig.fail_spans(Reply(401), after=1)
        rig.begin_as_the_first_release(folder)
        assert rig.sync(folder).pending == 1
        rig.heal()
        assert_complete(rig.sync(folder), 1)
        rig.assert_holds_samples(1)
        root = only(rig.platform.spans(), parent_id=None)
        assert root.end - root.start == pytest.approx(2, abs=0.002)

    def test_syncing_again_changes_nothing(self, rig):
        trials = rig.trials(2, each=2)
        folder = rig.deliver(trials)
        before, requests = holdings(rig.platform), len(rig.server.requests)
        assert_complete(rig.sync(folder), 4)
        assert len(rig.server.requests) == requests
        assert holdings(rig.platform) == before

    def test_a_later_run_of_one_edited_scenario_updates_it_and_keeps_the_others(self, rig):
        rig.deliver(rig.trials(3))
        ids = sorted(item.id for item in rig.platform.items())
        edited = rig.trial("s1", run_id=new_run_id())
        edited.start.item.input = {"user": {"script": ["An edited question"]}}
        edited.start.item.expected = {"evals": [{"name": "an edited check"}]}
        rig.deliver([edited])

        items, rows = rig.platform.items(), rig.platform.rows()
        assert sorted(item.id for item in items) == ids
        (item,) = (item for item in items if "An edited question" in item.text)
        assert "an edited check" in item.text and "Where is order" not in item.text
        assert len({row.experiment for row in rows if row.item_id == item.id}) == 2
        rig.assert_holds_samples(4)

    def test_one_scenario_id_in_two_datasets_and_an_awkward_name(self, rig):
        awkward = rig.platform.dataset_name("a: b/c #1")
        rig.deliver([rig.trial("s1")])
        rig.deliver([rig.trial("s1", run_id=new_run_id(), set_id=awkward)])
        items = rig.platform.items()
        assert sorted(item.dataset for item in items) == sorted([awkward, rig.set_id])
        assert len({item.id for item in items}) == 2
        rig.assert_holds_samples(2)

    def test_each_set_of_a_run_gets_a_dataset_and_an_experiment(self, rig):
        other = rig.platform.dataset_name("returns")
        rig.deliver([rig.trial("s1"), rig.trial("s2", set_id=other)])
        assert {item.dataset for item in rig.platform.items()} == {rig.set_id, other}
        assert len({row.experiment for row in rig.platform.rows()}) == 2

    def test_the_dataset_setting_names_the_dataset(self, rig):
        name = rig.platform.dataset_name("chosen")
        rig.deliver([rig.trial()], dataset=name)
        assert [item.dataset for item in rig.platform.items()] == [name]

    def test_a_superseded_attempt_is_traced_and_joins_no_experiment(self, rig):
        first, second = rig.trial(), rig.trial(attempt=2)
        first.result.status, first.result.superseded = "timed_out", True
        rig.deliver([first, second])
        roots = [span for span in rig.platform.spans() if span.parent_id is None]
        (counted,) = (root.trace_id for root in roots if "superseded" not in root.text)
        assert len(roots) == 2
        assert [row.trace_id for row in rig.platform.rows()] == [counted]
        assert {score.trace_id for score in rig.platform.scores()} == {counted}

    def test_a_program_can_hand_its_results_to_sync_dataset(self, rig):
        sink, trials = rig.sink(), rig.trials(2, each=2)
        for trial in trials:
            send_trial(sink, trial)
        results = [SimpleNamespace(trial=trial) for trial in trials]
        assert sink.sync_dataset(results, PATIENCE).problem is None

        items, rows = rig.platform.items(), rig.platform.rows()
        assert Counter(row.item_id for row in rows) == {item.id: 2 for item in items}
        assert [row.scores["passed"] for row in rows] == [1] * 4
        roots = [span.trace_id for span in rig.platform.spans() if span.parent_id is None]
        assert {row.trace_id for row in rows} <= set(roots)
        assert len(roots) == (8 if sink.linking == "by_copy" else 4)
        before = holdings(rig.platform)
        assert sink.sync_dataset(results, PATIENCE).problem is None
        assert holdings(rig.platform) == before
