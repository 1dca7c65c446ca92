"""Out-of-sample evaluation on repeated train/test splits."""
