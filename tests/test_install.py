"""The wheel, as someone with no checkout uses it."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from support import ROOT
from sweep.launching import TINY


def test_an_installed_wheel_runs_a_starter_sweep_to_a_model_that_answers(tmp_path):
    def run(program, *arguments):
        done = subprocess.run([program, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    venv.create(tmp_path / "venv")
    python, squadtune = (tmp_path / "venv" / "bin" / name for name in ("python", "squadtune"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl"))
    # It borrows the dependencies. The .pth file of an editable install is not followed from here.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert Path(run(python, "-c", "import squadtune; print(squadtune.__file__)").strip()).is_relative_to(packages)

    run(squadtune, "new", "mine")
    assert "Best settings" in run(python, "mine.py", *TINY, "--set", "epochs=2", "--trials", "2", "--parallel", "1")
    assert "report.html" in run(squadtune, "report", "mine-demo")
    run(squadtune, "export", "mine-demo", "kept")
    context = "Ala later settled in Oakford."
    found = json.loads(run(squadtune, "predict", "kept", "--question", "Where?", "--context", context, "--json"))
    assert found["answer"] == context[found["start"] : found["end"]] != ""
