"""The torch modules that define an encoder's features. Importing any of them imports torch."""
