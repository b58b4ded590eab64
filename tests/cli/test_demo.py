def test_the_demo_needs_no_key_and_no_server_and_says_that_its_model_is_a_script(bare_project):
    result = bare_project.cli("demo")

    assert result.returncode == 0, result.stderr
    assert "the model is a script" in result.stdout
    assert "answer: 2 issues are open." in result.stdout
    assert "answer: Earlier in this session I chose: bug." in result.stdout
    assert '"7": ["bug"]' in result.stdout
    assert list(bare_project.folder.iterdir()) == []


def test_with_a_key_the_demo_asks_claude(bare_project, model):
    result = bare_project.cli("demo")

    assert (result.returncode, "The model is claude" in result.stdout) == (0, True)
    assert "Label issue 7" in str(model.requests("unplanned")[-1])
