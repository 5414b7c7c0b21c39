"""The entry point of `ucmayo`."""

from endocore.terminal import make_app, run_app
from ucmayo.cli import agreement, scoring, speed, training

app = make_app(
    "Mayo scores for colitis from colonoscopy video. For research, not for clinical use."
)
for group in (training, scoring, agreement, speed):
    app.add_typer(group.app)


def main() -> None:
    run_app(app)
