"""A fallback whose window is smaller than the first model's."""

import pytest


@pytest.mark.parametrize("tools", [[], ["read_file"]], ids=["no tools", "could be cut and paged"])
async def test_a_run_too_large_for_the_fallback_waits_and_resumes_on_the_first_model(
    project, tools
):
    project.write(
        "pair.py",
        """
        import os
        from pathlib import Path

        from wakeloop.agent import asking, spec
        from wakeloop.models.base import Capacity, ModelError
        from wakeloop.models.scripted import ScriptedModel

        if "IN_THE_WORKER" in os.environ:  # Otherwise the first model is left alone for a minute.
            asking.FALLBACK_SECONDS = 1
            choose = spec.AgentSpec.current_model
            spec.AgentSpec.current_model = lambda agent, holds: (
                agent.model if Path("recovered").exists() else choose(agent, holds)
            )

        class Small(ScriptedModel):
            name = "small"

            async def capacity(self):
                return Capacity(2000, 100)

        def answer(request):
            fits = len(request.messages[-1].text) < 8000
            return "Fine." if fits else ModelError("overflow", "Too long.")

        def count_words(request):
            if not Path("recovered").exists():
                return ModelError("rate_limit", "Busy.")
            return f"{request.messages[-1].text.count('word')} words."

        first = ScriptedModel(count_words)
        small = Small(answer)
        """,
    )
    project.configure(f"""
        [agents.a]
        tools = {tools}
        model = "python:pair:first"
        fallback = "python:pair:small"
    """)
    project.start("worker", env={"IN_THE_WORKER": "1"})

    async with project.app() as app:
        large = await app.submit("word " * 10_000)
        async for event in large.events():
            if event.type == "run.waiting":
                break
        small = await (await app.submit("Hello.")).result(60)
        late = await app.submit("word " * 10_000)  # It arrives while the fallback is in use.
        async for later in late.events():
            if later.type == "run.waiting":
                break
        project.write("recovered", "")
        resumed = [await run.result(60) for run in (large, late)]

    assert event.type == "run.waiting", event
    assert "do not fit small's window of 2,000 tokens" in event.reason
    assert small.output == "Fine."
    assert [run.output for run in resumed] == ["10000 words."] * 2
