"""Frames cross whole and in order, wherever the bytes are cut and however many threads send."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from plurai_observability.process.channel import Channel, encode
from plurai_observability.process.handle import ChildHandle
from tests.properties.generating import json_value, text


def frames(chance, count):
    return [
        {
            "op": "tool_ended",
            "number": number,
            "result": json_value(chance),
            "text": text(chance, ["\ud800 "]) * chance.choice([1, 1, 30_000]),
        }
        for number in range(count)
    ]


def pieces(chance, data):
    position = 0
    while position < len(data):
        yield data[position : (position := position + chance.choice([1, 2, 7, 100, 70_000]))]


def heard_by_the_runner(chunks):
    async def listen():
        child, heard = ChildHandle("."), []
        child.listener = heard.append
        with child.log:
            for chunk in chunks:
                child.data_received(chunk)
        return heard

    return asyncio.run(listen())


def test_the_runner_hears_each_whole_frame_before_a_crash_and_no_part_of_the_next(chance):
    for _ in range(20):
        sent = frames(chance, 10)
        whole = chance.randrange(len(sent))
        last = encode(sent[whole])
        data = b"".join(map(encode, sent[:whole])) + last[: chance.randrange(len(last))]
        assert repr(heard_by_the_runner(pieces(chance, data))) == repr(sent[:whole])


def test_the_child_receives_each_whole_frame_and_then_the_end(chance):
    sent = frames(chance, 100)
    incoming, outgoing = os.pipe()

    def write():
        with open(outgoing, "wb") as pipe:
            for piece in pieces(chance, b"".join(map(encode, sent))[:-1]):
                pipe.write(piece)
                pipe.flush()

    with ThreadPoolExecutor() as pool, open(incoming, "rb"):
        pool.submit(write)
        assert repr(list(iter(Channel(incoming, -1).receive, None))) == repr(sent[:-1])


def test_threads_that_send_at_once_never_mix_their_frames(chance):
    sent = frames(chance, 100)
    incoming, outgoing = os.pipe()
    with ThreadPoolExecutor(9) as pool, open(incoming, "rb") as pipe:
        received = pool.submit(pipe.read)
        with open(outgoing, "wb"):
            list(pool.map(Channel(incoming, outgoing).send, sent))
        heard = heard_by_the_runner([received.result()])
    assert sorted(heard, key=lambda frame: frame["number"]) == sent
