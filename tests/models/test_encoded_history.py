"""Claude's requests reuse the bytes of earlier ones, which must never change what is sent."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeloop.messages import Media, Message, Opaque, Text, ToolCall, ToolResult
from wakeloop.models.anthropic_wire import encode_messages

words = st.sampled_from(["a", "b", 'é"'])
blocks = st.one_of(
    st.builds(Text, words),
    st.builds(Media, st.just("image/png"), words),
    st.builds(ToolCall, words, words, st.dictionaries(words, words, max_size=1)),
    st.builds(ToolResult, words, words, st.lists(st.builds(Text, words), max_size=1)),
    # A message that holds only these is left out of the request.
    st.just(Opaque("gemini", {"thoughtSignature": "s"})),
    st.just(Opaque("anthropic", {"type": "thinking", "signature": "s"})),
)
messages = st.builds(
    Message, st.sampled_from(["user", "assistant"]), st.lists(blocks, min_size=1, max_size=2)
)
places = st.integers(0, 6)
edits = st.tuples(st.none() | places, st.none() | places, st.lists(messages, max_size=3))


def never_encoded(history):
    return msgspec.json.decode(msgspec.json.encode(history), type=list[Message])


@settings(max_examples=150)
@given(messages, st.lists(edits, min_size=2, max_size=8))
def test_a_history_that_grows_shrinks_or_is_rewritten_is_sent_as_it_stands(first, steps):
    history = [first]
    for start, end, added in steps:
        history[len(history) if start is None else start : end] = added
        history = history or [first]

        alone = [encode_messages([message]) for message in never_encoded(history)]
        assert encode_messages(history) == b",".join(filter(None, alone))
