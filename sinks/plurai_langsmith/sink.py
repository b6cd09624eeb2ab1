"""The LangSmith sink."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from plurai_langsmith import datasets, feedback, reading
from plurai_langsmith.api import Api, Json, raise_listed_errors
from plurai_langsmith.config import LangSmithSinkConfig, web_url
from plurai_langsmith.runs import RunTree, Session, id_ending, trace_start
from plurai_observability.bridge import (
    BaseSink,
    DatasetRow,
    Experiment,
    Review,
    RunContext,
    SendError,
    Span,
    Trace,
    require_sdk,
)

_OLDEST_SDK = "0.4.60"
# A key may be allowed only to write.
_CANNOT_QUERY = (400, 403, 404, 405, 422, 501)
# In a trace's state: its runs were there already. A copy of the folder may have scored them too.
_FOUND = "found"
_SHIFTED = (
    "LangSmith refuses runs that are a day old, so older trials were sent with shifted times. "
    "The true ones are in their metadata, as true_start_time and true_end_time."
)


class LangSmithRunContext(RunContext):
    """A trial that `LangSmithSink` is recording."""


class LangSmithSink(BaseSink[LangSmithSinkConfig]):
    """A trial goes to its run's experiment, or to the tracing project when it has none."""

    config_class = LangSmithSinkConfig
    context_class = LangSmithRunContext
    requires = ("langsmith",)
    linking = "by_copy"
    read_back = "sample"
    # A resend doubles nothing. This only has to outlast the queue of a busy server.
    settle_seconds = 30.0

    def __init__(self, config: LangSmithSinkConfig | None = None) -> None:
        super().__init__(config)
        require_sdk("langsmith", _OLDEST_SDK)
        self._api = Api(self.config)
        self._web_url = web_url(self.config.endpoint)
        self._project: Session | None = None

    def send_spans(self, spans: Sequence[Span]) -> None:
        trees = {trace: self._tree(trace) for trace in dict.fromkeys(s.trace for s in spans)}
        # A repeat draws a 409 only under the same id, so these must be looked for beforehand.
        try:
            self._search(
                [t for t in trees.values() if t.ids_may_have_changed and not t.was_searched]
            )
        except SendError as error:
            if error.status not in _CANNOT_QUERY:
                raise
        spans = [span for span in spans if span not in trees[span.trace].stored]
        if not (runs := [trees[span.trace].run(span) for span in spans]):
            return
        try:
            raise_listed_errors(self._api.send("POST", "/runs/batch", {"post": runs}, expect=202))
        except SendError as error:
            if error.kind != "duplicate":
                raise
            for trace in trees:
                trace.state[_FOUND] = True
            # A batch is split until each conflict is found. A single run that has one is stored.
            if len(runs) > 1:
                raise
        for span in spans:
            if span.parent is None:
                _note_root(trees[span.trace])
            elif trees[span.trace].shift:
                span.trace.note = _SHIFTED

    def stored_span_ids(self, traces: Sequence[Trace]) -> list[str]:
        trees = [self._tree(trace) for trace in traces]
        try:
            self._search(trees)
        except SendError as error:
            if error.status not in _CANNOT_QUERY:
                raise
            raise SendError(f"runs cannot be queried: {error}", "refused") from error
        return [span.id for tree in trees for span in tree.stored]

    def send_scores(self, traces: Sequence[Trace]) -> None:
        # What LangSmith makes of a repeated feedback id is not documented.
        doubtful = [t for t in traces if t.scores and (t.maybe_scored or t.state.get(_FOUND))]
        roots = [self._tree(trace).stored_root_id for trace in doubtful]
        stored = {each["id"] for each in feedback.feedback_on(self._api, roots)}
        rows = [feedback.to_feedback(score, t, self._tree(t)) for t in traces for score in t.scores]
        missing = [row for row in rows if row["id"] not in stored]
        if self.config.extend_retention:
            feedback.post_together(self._api, missing)
        else:
            feedback.post_each(self._api, missing, extend_retention=False)

    def trace_url(self, trace: Trace) -> str:
        tree = self._tree(trace)
        project = f"{self._web_url}/o/{tree.session.tenant_id}/projects/p/{tree.session.id}"
        return f"{project}/r/{tree.stored_root_id}?poll=true"

    def sync_experiment(self, experiment: Experiment) -> str:
        datasets.sync_experiment(self._api, experiment, self.config.project)
        state = experiment.state
        dataset = f"{self._web_url}/o/{state['tenant']}/datasets/{state['dataset']}"
        return f"{dataset}/compare?selectedSessions={state['session']}"

    def fetch_trace(self, trace_id: str) -> list[Json]:
        return reading.fetch_trace(self._api, self.config.project, trace_id)

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        return reading.search_traces(self._api, self.config.project, since, tags, limit)

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        return reading.fetch_reviews(self._api, self.config.project, trace_id)

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        return reading.fetch_dataset(self._api, name)

    def probe(self) -> None:
        self._api.named("/sessions", self.config.project)

    def release(self) -> None:
        self._api.close()

    def _session(self, trace: Trace) -> Session:
        if trace.experiment:
            return Session(trace.experiment["session"], trace.experiment["tenant"])
        if self._project is None:
            project = self._api.named_or_new("/sessions", {"name": self.config.project})
            self._project = Session(project["id"], project["tenant_id"])
        return self._project

    def _tree(self, trace: Trace) -> RunTree:
        if trace.scratch is None:
            joined = trace.experiment
            timed_ids = bool(joined.get(datasets.TIMED_IDS)) if joined else trace.id_scheme > 1
            trace.scratch = RunTree(trace, self._session(trace), timed_ids=timed_ids)
        tree: RunTree = trace.scratch
        return tree

    def _search(self, trees: Sequence[RunTree]) -> None:
        """Has each tree adopt the runs of it that LangSmith shows."""
        by_session: dict[str, list[RunTree]] = defaultdict(list)
        for tree in trees:
            tree.was_searched = True
            by_session[tree.session.id].append(tree)
        for session_id, own in by_session.items():
            since = min(tree.trace.root.started_at for tree in own) - timedelta(seconds=1)
            ids = [
                run_id
                for tree in own
                for run_id in (
                    tree.possible_root_ids() if tree.ids_may_have_changed else tree.run_ids.values()
                )
            ]
            found = _by_ending(reading.stored_runs(self._api, session_id, ids, since))
            for tree in own:
                tree.adopt(found)
                if tree.trace.root not in tree.stored:
                    continue
                if tree.ids_may_have_changed:
                    runs = reading.runs_of_trace(self._api, session_id, tree.root_id, since)
                    tree.adopt(_by_ending(runs))
                tree.trace.state[_FOUND] = True
                _note_root(tree)


def _by_ending(runs: Sequence[Json]) -> dict[str, Json]:
    return {id_ending(run["id"]): run for run in runs}


def _note_root(tree: RunTree) -> None:
    """Feedback names the id and the start that the root was stored with, shifted or not."""
    trace = tree.trace
    start = trace_start(tree.dotted_orders[trace.root])
    trace.state |= {"root_id": tree.root_id, "start_time": start.isoformat()}
    if start != trace.root.started_at:
        trace.note = _SHIFTED
