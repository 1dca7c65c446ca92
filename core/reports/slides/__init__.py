"""Text, tables, charts and images for slide heatmaps, assessments and training runs."""
