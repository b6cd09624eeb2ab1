"""The way back: datasets, traces and reviews are read from the platform."""

import time
from dataclasses import replace

import pytest

from plurai_observability.records.metrics import RollupMetric
from plurai_observability.testing.samples import new_run_id
from tests.sinks.rig import PATIENCE, only

QUESTION, ANSWER = {"question": "Can I return o7?"}, {"answer": "Within 30 days."}


class ReadingTests:
    def test_our_rows_come_back_as_they_were_and_a_colleagues_beside_them(self, rig):
        name = rig.platform.dataset_name("a: b/c #1")
        trials = [rig.trial(f"s{n}", set_id=name) for n in range(2)]
        trials[1].start.item.expected, trials[1].start.item.tags = {}, []
        rig.deliver(trials)
        added = rig.platform.add_row(name, QUESTION, ANSWER)

        *ours, theirs = rig.sink().read_dataset(name, PATIENCE)
        for item in (trial.start.item for trial in trials):
            row = only(ours, scenario_id=item.scenario_id, set_id=name)
            assert (row.input, row.expected, row.tags) == (item.input, item.expected, item.tags)
        assert (theirs.id, theirs.scenario_id) == (added, None)
        assert (theirs.input, theirs.expected) == (QUESTION, ANSWER)
        with pytest.raises(ValueError, match="no dataset named 'unheard of'"):
            rig.sink().read_dataset("unheard of", PATIENCE)

    @pytest.mark.parametrize("alone", [True, False])
    def test_a_pulled_scenario_joins_its_row_and_leaves_it_as_it_is(self, rig, alone):
        rig.deliver([rig.trial("ours")])
        added = rig.platform.add_row(rig.set_id, QUESTION, ANSWER)
        before = sorted(map(repr, rig.platform.items()))
        run_id = new_run_id()
        file = {"run_id": run_id, "set_id": "safety/pulled" if alone else rig.set_id}
        pulled = rig.trial("pulled", **file)
        pulled.start.item.source = {"dataset": rig.set_id, "row": added}
        rig.deliver([pulled] if alone else [rig.trial("ours", run_id=run_id), pulled])

        items = rig.platform.items()
        assert sorted(map(repr, items)) == before
        (theirs,) = (item for item in items if "o7" in item.text)
        assert only(rig.platform.rows(), item_id=theirs.id).scores["passed"] == 1

    def test_a_pulled_scenario_whose_row_is_gone_gets_one_of_its_own(self, rig):
        trial = rig.trial("pulled")
        trial.start.item.source = {"dataset": rig.set_id, "row": "../gone"}
        rig.deliver([trial])
        rig.assert_holds_samples(1)

    def test_traces_are_found_by_time_and_by_all_their_tags_newest_first(self, rig):
        sink, now = rig.sink(), time.time()
        assert sink.find_traces(None, [], 10, PATIENCE) == []
        odd = 'say "hé" \\'
        made = {"old": (7200, ["web", odd]), "both": (60, [odd, "web"]), "newest": (30, ["web"])}
        for name, (age, tags) in made.items():
            rig.record_live(sink, name, tags=tags, started_at=now - age)

        def found(since, tags, limit=10):
            ids = sink.find_traces(since, tags, limit, PATIENCE)
            traces = [str(sink.read_trace(trace_id, PATIENCE)) for trace_id in ids]
            return [name for text in traces for name in made if f"chat-{name}" in text]

        assert found(None, []) == ["newest", "both", "old"]
        assert found(now - 3600, ["web"]) == ["newest", "both"]
        assert found(None, ["web", odd]) == ["both", "old"]
        assert found(None, ["web"], limit=1) == ["newest"]
        assert found(None, ["app"]) == []

    def test_a_reviewers_score_and_comment_are_told_from_the_applications(self, rig):
        sink = rig.sink()
        rig.record_live(sink, "reviewed", metrics=[RollupMetric("solved", 1.0, "", 1.0)])
        rig.record_live(sink, "other", started_at=time.time() - 600)
        trace_id, other = sink.find_traces(None, [], 2, PATIENCE)
        rig.platform.review(trace_id, "correct", 0, "It must not promise a date.")

        reviews = sink.read_reviews(trace_id, PATIENCE)
        marked = only(reviews, name="correct")
        assert (marked.score, marked.by_human) == (0, True)
        assert only(reviews, comment="It must not promise a date.").by_human
        assert not any(review.by_human for review in reviews if review.name == "solved")
        assert sink.read_reviews(other, PATIENCE) == sink.read_reviews("0" * 32, PATIENCE) == []

    def test_a_runs_trial_is_read_by_its_transcripts_id(self, rig):
        trial = rig.trial()
        rig.deliver([trial, replace(rig.trial("other"), events=[])])
        assert "shipped on Monday" in str(rig.sink().read_trace(trial.start.trace_id, PATIENCE))
