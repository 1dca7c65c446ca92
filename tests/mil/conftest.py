from tests.support.slide_fixtures import trained_model_directory  # noqa: F401
