"""How the simulated jobs get on, and the logs in which they say so."""

from __future__ import annotations

import math
from typing import NamedTuple

from gputui.model.progress import Progress

FOLDER = "/scratch/demo/llm"
_LOG_LINES = 200
_CHECKPOINT_STEPS = 100
_WINDOW_SECONDS = 600
_MEASURED_SECONDS = 30


class Course(NamedTuple):
    """Its times are seconds since the demo's start."""

    total: int
    first_step: int
    steps_per_second: float
    halves_at: float = math.inf
    stops_at: float = math.inf
    diverges_at: float = math.inf

    def progress(self, seconds: float) -> Progress:
        step = self._step(seconds)
        rate = self.steps_per_second
        if seconds >= _MEASURED_SECONDS:
            window = min(seconds, _WINDOW_SECONDS)
            rate = round((step - self._step(seconds - window)) / window, 3)
        loss = self._loss(step)
        return Progress(
            step=step,
            total=self.total,
            steps_per_second=rate or None,
            seconds_left=round((self.total - step) / rate) if rate else None,
            loss=None if math.isnan(loss) else loss,
            steps_seen=step - self.first_step,
            is_rate_measured=seconds >= _MEASURED_SECONDS,
            step_age_seconds=int(max(seconds - self.stops_at, 0)),
            bad_losses=max(step - self._step(self.diverges_at), 0),
            first_step=1,
        )

    def output(self, seconds: float) -> list[str]:
        last_step = self._step(seconds)
        lines = []
        for step in range(last_step - _LOG_LINES + 1, last_step + 1):
            lines.append(f"step {step}  loss {self._loss(step):.4f}  lr 3.0e-04")
            if step % _CHECKPOINT_STEPS == 0:
                lines.append(f"saved {FOLDER}/checkpoints/step-{step}.pt")
        return lines

    def errors(self, seconds: float) -> list[str]:
        step = self._step(seconds)
        rate = self.steps_per_second / (2 if seconds > self.halves_at else 1)
        times = f"{_clock(step / self.steps_per_second)}<{_clock((self.total - step) / rate)}"
        bar = "█" * (10 * step // self.total)
        return [
            "UserWarning: TensorFloat32 tensor cores are available but not enabled.",
            f"{step / self.total:4.0%}|{bar:10}| {step}/{self.total} [{times}, {rate:.2f}it/s]",
        ]

    def _step(self, seconds: float) -> int:
        running = min(seconds, self.stops_at)
        at_full_speed = min(running, (running + self.halves_at) / 2)
        return int(min(self.first_step + at_full_speed * self.steps_per_second, self.total))

    def _loss(self, step: int) -> float:
        if step > self._step(self.diverges_at):
            return math.nan
        return round(2 + 900 / step + math.sin(step) / 50, 4)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
