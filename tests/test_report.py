import shutil
from pathlib import Path

import yaml

from tests.commands import enso_command


def copy_with(run, folder, **loss):
    shutil.copytree(run, folder)
    config = yaml.safe_load(Path(folder, "config.yaml").read_text())
    Path(folder, "config.yaml").write_text(yaml.safe_dump(config | {"loss": config["loss"] | loss}))


def test_a_sweep_gets_one_page_with_every_plot_and_a_heat_map(finished_run):
    for job in range(4):
        copy_with(finished_run, f"sweep/{job}", lambda_ic=job // 2, lambda_uniq=job % 2)
    enso_command("report", "sweep").succeeded()
    page, plots = Path("sweep/report.html").read_text(), {path.stem for path in Path("sweep/report_plots").iterdir()}
    assert plots == {"sweep", "accuracy", "steps", "difficulty", "loss_raw", "loss_weighted", "schedules", "variance"}
    assert page.count("src=") == page.count('src="data:image/png') == 8
    assert "loss.lambda_ic" in page
    assert "optim.lr" not in page
    assert "may have collapsed" not in page
    enso_command("report", "sweep", "--axes", "optim.lr", "seed").failed_with("do not differ in optim.lr")


def test_crashed_and_collapsed_runs_are_shown_and_text_stays_text(finished_run):
    copy_with(finished_run, "<i>crashed", constraint=r"<script>$\broken{$")
    Path("<i>crashed/metrics.json").unlink()
    Path("<i>crashed/metrics.csv").write_text(
        "step,train/loss,val/puzzle_acc,val/z_context_variance\n2,1.5,0,1e-9\n4,nan\n6"
    )
    enso_command("report", "<i>crashed", finished_run, "--out", "r.html").succeeded()
    page = Path("r.html").read_text()
    for words in (
        "unfinished at update 6",
        "may have collapsed",
        "stopped being finite",
        "&lt;script&gt;",
        "&lt;i&gt;crashed",
    ):
        assert words in page
    assert "<script>" not in page


def test_a_folder_with_no_run_is_a_clear_error():
    enso_command("report", ".").failed_with("holds no run")
    enso_command("report", "absent").failed_with("absent")
