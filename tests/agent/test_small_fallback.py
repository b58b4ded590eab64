"""A fallback whose window is smaller than the first model's."""


async def test_a_run_too_large_for_the_fallback_waits_and_resumes_on_the_first_model(project):
    project.write(
        "pair.py",
        """
        import os
        from pathlib import Path

        from wakeloop.agent import asking, spec
        from wakeloop.models.base import Capacity, ModelError
        from wakeloop.models.scripted import ScriptedModel

        if "IN_THE_WORKER" in os.environ:  # Otherwise the first model is left alone for a minute.
            asking.FALLBACK_SECONDS = spec.FALLBACK_SECONDS = 1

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
    project.configure("""
        [agents.a]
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
        project.write("recovered", "")
        resumed = await large.result(60)

    assert event.type == "run.waiting", event
    assert "do not fit small's window of 2,000 tokens" in event.reason
    assert small.output == "Fine."
    assert (resumed.status, resumed.output) == ("succeeded", "10000 words.")
