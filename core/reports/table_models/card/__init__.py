"""The card of a table model, generated from its directory."""

from core.reports.table_models.card.layout import build_card_sections, render_card

__all__ = ["build_card_sections", "render_card"]
