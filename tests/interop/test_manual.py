import re
import runpy
import shlex
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "own-circuits.md"


def test_the_examples_run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(python|console)\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
        if language == "python":
            Path("example.py").write_text(code, "utf-8")
            runpy.run_path("example.py")
            continue
        for line in code.splitlines():
            done = cli(*shlex.split(line)[1:])
            assert done.status == 0, done.err
    assert Path("mine.qmal").is_file()
