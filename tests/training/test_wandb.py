import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.commands import BRIEF, TINY, figures, free_port, run
from tests.samples import serving

pytestmark = pytest.mark.slow

KEY = "f00d" * 10
LOGGED = [*TINY, "logger=wandb", "logger.timeout=3", "hydra.run.dir=run"]


def test_with_no_key_all_is_logged_offline_and_a_resumed_run_keeps_its_id():
    Path(".env").write_text("WANDB_PROJECT=from-dotenv\n")
    assert "no WANDB_API_KEY" in run("enso.train", *LOGGED).succeeded().err
    (log,) = Path("run/wandb").glob("offline-*/*.wandb")
    names = ["loss_raw/blank", "loss_weighted/constraint", "curriculum/ramp", "train/lr", "train/ema_momentum"]
    for name in [*names, "val/puzzle_acc", "val/trajectory", "test/puzzle_acc", "best.ckpt", "from-dotenv"]:
        assert name.encode() in log.read_bytes(), name
    run("enso.train", "resume=run", "trainer.max_steps=14").succeeded()
    run_id = json.loads(Path("run/run.json").read_text())["id"]
    assert [path.name for path in Path("run/wandb").glob("offline-*/*.wandb")] == [f"run-{run_id}.wandb"] * 2


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(401)

    do_HEAD = do_POST  # noqa: N815 (the server's own naming)


@pytest.mark.parametrize("server", ["dead", "refusing"])
def test_a_bad_server_never_stops_training_and_the_key_is_kept_nowhere(server):
    with serving(Refusing) as address:
        address = address if server == "refusing" else f"http://127.0.0.1:{free_port()}"
        outcome = run("enso.train", *LOGGED, *BRIEF, env={"WANDB_API_KEY": KEY, "WANDB_BASE_URL": address}).succeeded()
    assert figures("run")["test/puzzles"] == 5
    assert list(Path("run/wandb").glob("offline-*"))
    assert KEY not in outcome.out + outcome.err
    assert not [path for path in Path("run").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_self_hosted_server_and_a_sweep_agents_id_are_used():
    asked = []

    class Hosted(Refusing):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(401)

    with serving(Hosted) as address:
        Path("config").mkdir()
        Path("config/settings").write_text(f"[default]\nbase_url = {address}\n")
        Path("netrc").write_text(f"machine {address.removeprefix('http://')} login user password {KEY}\n")
        own = {"WANDB_CONFIG_DIR": str(Path("config").absolute()), "NETRC": "netrc", "WANDB_RUN_ID": "agent123"}
        outcome = run("enso.train", *LOGGED, *BRIEF, env=own).succeeded()
    assert asked
    assert "because" not in outcome.err
    assert {path.name for path in Path("run/wandb").glob("offline-*/*.wandb")} == {"run-agent123.wandb"}
