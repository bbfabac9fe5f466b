"""Sizes as people read them."""


def format_bytes(count: float) -> str:
    """Decimal units, as Finder and the Hub show them."""
    if count >= 999.5e6:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 9.95e6 or count == 0 else f"{count / 1e6:.1f} MB"
