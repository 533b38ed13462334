"""Okabe and Ito's colour-blind-safe colours. Each means one thing in every view, on light and on dark."""

TONES = {
    "gpu": "#56b4e9",
    "transfer": "#e69f00",
    "other": "#0072b2",
    "host": "#2bb08a",
    "wait": "#e0702a",
    "memory": "#cc79a7",
    "neutral": "#a6adb4",
}
