"""The engine panel: gauges and sliders."""
