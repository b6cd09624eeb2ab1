"""The LangSmith sink."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from weakref import WeakKeyDictionary

from plurai_langsmith import datasets, feedback, reading
from plurai_langsmith.api import Api, Json, raise_listed_errors
from plurai_langsmith.config import LangSmithSinkConfig, web_url
from plurai_langsmith.runs import RunTree, Session, trace_start
from plurai_observability.bridge import BaseSink, Experiment, RunContext, SendError, Span, Trace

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
    # A resend doubles nothing, but each run that is already there costs two requests to find.
    read_back = "in_doubt"
    settle_seconds = 3.0

    def __init__(self, config: LangSmithSinkConfig | None = None) -> None:
        super().__init__(config)
        self._api = Api(self.config)
        self._web_url = web_url(self.config.endpoint)
        self._project: Session | None = None
        self._trees: WeakKeyDictionary[Trace, RunTree] = WeakKeyDictionary()

    def send_spans(self, spans: Sequence[Span]) -> None:
        trees = {trace: self._tree(trace) for trace in dict.fromkeys(s.trace for s in spans)}
        runs = [trees[span.trace].run(span) for span in spans]
        try:
            raise_listed_errors(self._api.send("POST", "/runs/batch", {"post": runs}, expect=202))
        except SendError as error:
            if error.kind == "duplicate":
                for trace in trees:
                    trace.state[_FOUND] = True
            raise
        for span, run in zip(spans, runs, strict=True):
            if span.parent is None:
                _note_start(span.trace, run["dotted_order"])
            elif trees[span.trace].shift:
                span.trace.note = _SHIFTED

    def stored_span_ids(self, traces: Sequence[Trace]) -> Iterator[str]:
        by_session: dict[str, dict[str, Span]] = defaultdict(dict)
        for trace in traces:
            tree = self._tree(trace)
            by_session[tree.session.id] |= {tree.run_ids[span.id]: span for span in trace.spans}
        since = min(trace.root.started_at for trace in traces) - timedelta(seconds=1)
        for session_id, spans in by_session.items():
            stored = reading.stored_dotted_orders(self._api, session_id, list(spans), since)
            for run_id in stored.keys() & spans.keys():
                span = spans[run_id]
                self._tree(span.trace).dotted_orders[span.id] = stored[run_id]
                if span.parent is None:
                    _note_start(span.trace, stored[run_id])
                    span.trace.state[_FOUND] = True
                yield span.id

    def send_scores(self, traces: Sequence[Trace]) -> None:
        # What LangSmith makes of a repeated feedback id is not documented.
        doubtful = [t for t in traces if t.scores and (t.maybe_scored or t.state.get(_FOUND))]
        stored = feedback.stored_feedback_ids(self._api, [self._tree(t).root_id for t in doubtful])
        rows = [feedback.to_feedback(score, t, self._tree(t)) for t in traces for score in t.scores]
        missing = [row for row in rows if row["id"] not in stored]
        if self.config.extend_retention:
            feedback.post_together(self._api, missing)
        else:
            feedback.post_each(self._api, missing, extend_retention=False)

    def trace_url(self, trace: Trace) -> str:
        tree = self._tree(trace)
        project = f"{self._web_url}/o/{tree.session.tenant_id}/projects/p/{tree.session.id}"
        return f"{project}/r/{tree.root_id}?poll=true"

    def sync_experiment(self, experiment: Experiment) -> str:
        datasets.sync_experiment(self._api, experiment, self.config.project)
        state = experiment.state
        dataset = f"{self._web_url}/o/{state['tenant']}/datasets/{state['dataset']}"
        return f"{dataset}/compare?selectedSessions={state['session']}"

    def fetch_trace(self, trace_id: str) -> list[Json]:
        return reading.fetch_trace(self._api, self.config.project, trace_id)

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
        if trace not in self._trees:
            self._trees[trace] = RunTree(trace, self._session(trace))
        return self._trees[trace]


def _note_start(trace: Trace, root_order: str) -> None:
    """Feedback names the start that the root was stored with, which may be a shifted one."""
    start = trace_start(root_order)
    trace.state["start_time"] = start.isoformat()
    if start != trace.root.started_at:
        trace.note = _SHIFTED
