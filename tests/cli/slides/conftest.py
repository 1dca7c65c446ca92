from tests.support.slide_fixtures import tiny_encoder, trained_model_directory  # noqa: F401
