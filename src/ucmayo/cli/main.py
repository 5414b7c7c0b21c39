"""The entry point of `ucmayo`."""

from endocore.cli.terminal import make_app, offer_version, run_app
from ucmayo.cli import agreement, scoring, speed, training, trial

app = make_app(
    "Mayo scores for colitis from colonoscopy video. For research, not for clinical use."
)
app.callback()(offer_version)
for group in (training, scoring, agreement, trial, speed):
    app.add_typer(group.app)


def main() -> None:
    run_app(app)
