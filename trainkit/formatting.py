"""Scores and times as people read them, in every line and table. No torch is imported."""


def number_text(value: float | None) -> str:
    if value is None or value != value:
        return "n/a"
    if abs(value) >= 1e4:
        return f"{value:.0f}" if abs(value) < 1e9 else f"{value:.3e}"
    return f"{value:.4f}" if abs(value) >= 1e-3 or not value else f"{value:.2e}"


def clock_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
