from tests.support.slide_fixtures import encoding_settings, tiny_encoder  # noqa: F401
