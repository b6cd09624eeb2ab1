"""Whatever a sink answers and whenever delivery is cut off, every trial is accounted for."""

from pathlib import Path

from plurai.testing import MemorySink
from plurai_observability.bridge import Receipt, deadlines
from plurai_observability.bridge.delivery import worker
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.store.ledger import SENDING, Entry, Ledger
from plurai_observability.store.reader import RunStore
from plurai_observability.testing.samples import sample_trial, write_run
from tests.properties.generating import json_value
from tests.sinks.rig import PATIENCE, assert_complete

TRIALS = 12


def new_run():
    return write_run(Path("run"), [sample_trial("r1", trial=n + 1) for n in range(TRIALS)])


def test_each_destinations_ledger_matches_a_plain_dict_across_restarts(chance):
    folder, ids = new_run(), range(1, TRIALS + 1)
    known = {place: {id: Entry(id) for id in ids} for place in ("here", "there")}
    for _ in range(40):
        place = chance.choice(list(known))
        entries, batch = known[place], chance.sample(ids, 3)
        with RunStore(folder) as store:
            ledger = Ledger(store.connection, place)
            ledger.register("memory")
            assert ledger.begin_sending(batch) == [entries[id] for id in batch]
            for id in batch:
                entries[id] = entries[id]._replace(state=SENDING, maybe_sent=True)
            # The others' receipts are lost in a crash.
            for id in batch[: chance.randrange(4)]:
                state = chance.choice(["delivered", "accepted", "retry", "rejected"])
                entries[id] = Entry(id, state, chance.random() < 0.8, {"n": json_value(chance)})
                ledger.write([entries[id]])
            if chance.random() < 0.2:
                ledger.reopen_rejected()
                for id in ids:
                    if entries[id].state == "rejected":
                        entries[id] = entries[id]._replace(state="retry")

            states = [entry.state for entry in entries.values()]
            pending = [id for id in ids if entries[id].state not in ("delivered", "rejected")]
            assert [id for _, id in ledger.pending_after(0)] == pending
            assert ledger.counts() == (
                states.count("delivered"),
                len(pending),
                states.count("rejected"),
            )


class MoodySink(MemorySink):
    """Answers at random, and notes each promise to a sink that was broken."""

    def __init__(self, chance):
        super().__init__()
        self.chance, self.handed_in = chance, []
        self.seen, self.states, self.delivered, self.broken = set(), {}, [], []

    def finish_run(self, context, result, metrics=()):
        self.handed_in.append(context.start)

    def flush(self, timeout=30.0):
        starts, self.handed_in = self.handed_in, []
        for start in starts:
            if start.trace_id in self.seen and not start.maybe_sent:
                self.broken.append("a resend was not marked")
            if start.state != self.states.get(start.trace_id):
                self.broken.append("the last state did not come back")
            self.seen.add(start.trace_id)
        if self.chance.random() < 0.2:
            raise ConnectionError
        return [self._receipt(start) for start in starts if self.chance.random() < 0.9]

    def _receipt(self, start):
        outcome = self.chance.choice(["delivered", "delivered", "accepted", "retry", "rejected"])
        state = self.states[start.trace_id] = {"n": json_value(self.chance)}
        self.delivered += [start.trace_id] * (outcome == "delivered")
        return Receipt(trace_id=start.trace_id, outcome=outcome, state=state, delay=0.001)


def test_a_moody_platform_gets_each_trial_once_in_the_end(chance, monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.01)
    folder, sink = new_run(), MoodySink(chance)
    for _ in range(30):
        report = Delivery(folder, sink).finish(PATIENCE)
        if len(sink.delivered) == TRIALS:
            break
    assert_complete(report, TRIALS)
    assert len(set(sink.delivered)) == len(sink.delivered) == TRIALS
    assert sink.broken == []
