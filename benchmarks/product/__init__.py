"""Every command and view at three sizes, beside a baseline."""
